"""Route rows: the chat destinations in each home's settings, and the subscribed browsers."""

from collections.abc import Iterable, Set

from archond.journal import notices
from archond.journal.transaction import Transaction
from archond.model.changes import NoticeOwed, TopicChanged
from archond.model.notice import PluginState, Route, Subscription, browser_route

ROUTES_CHANGED = TopicChanged("routes")


def of_home(tx: Transaction, home: str) -> list[Route]:
    return tx.all(Route, "routes.of_home", home=home)


def add(tx: Transaction, route_id: str, home: str) -> None:
    """A new route is owed the alerts that a check keeps open, and nothing else from before."""
    if tx.run("routes.insert", id=route_id):
        for alert in notices.watched_alerts(tx):
            notices.owe(tx, route_id, alert)
    tx.run("routes.serve", id=route_id, home=home)
    tx.announce(ROUTES_CHANGED)


def remove(tx: Transaction, route_id: str, home: str) -> None:
    """Stop serving a route from this home. If no other does, delete it and its unsent notices."""
    tx.run("routes.leave", id=route_id, home=home)
    tx.run("routes.delete_unserved", id=route_id)
    tx.announce(ROUTES_CHANGED)


def subscribe(tx: Transaction, subscription: Subscription, user_id: str, home: str) -> None:
    route_id = browser_route(subscription.endpoint)
    add(tx, route_id, home)
    tx.run("routes.subscribe", id=route_id, subscription=subscription, user_id=user_id)


def report(
    tx: Transaction, route_ids: Iterable[str], home: str, state: PluginState, detail: str | None
) -> None:
    """Record how a plugin is doing. When it has come up, its failed notices are due at once."""
    for route_id in route_ids:
        tx.run("routes.report", id=route_id, home=home, state=state, detail=detail)
        if state == "active" and tx.run("notices.retry_now", route=route_id, now=tx.now):
            tx.announce(NoticeOwed())


def set_chat_routes(tx: Transaction, home: str, wanted: Set[str]) -> None:
    present = {route.id for route in of_home(tx, home) if route.subscription is None}
    for route_id in wanted - present:
        add(tx, route_id, home)
    for route_id in present - wanted:
        remove(tx, route_id, home)
