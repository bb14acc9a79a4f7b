"""Route rows: the chat destinations in each home's settings, and the subscribed browsers."""

from collections.abc import Iterable, Mapping

from archond.journal import alerts, notices
from archond.journal.transaction import Transaction
from archond.model.alert_wording import browser_gone
from archond.model.changes import NoticeOwed, TopicChanged
from archond.model.notice import PluginState, Route, Subscription, browser_route, platform_of

ROUTES_CHANGED = TopicChanged("routes")


def of_home(tx: Transaction, home: str) -> list[Route]:
    return tx.all(Route, "routes.of_home", home=home)


def names_elsewhere(tx: Transaction, home: str) -> set[str]:
    """The names and platforms of the routes that other homes serve."""
    found = tx.rows("routes.names_elsewhere", home=home)
    return {word for route, name in found for word in (platform_of(route), name) if word}


def add(tx: Transaction, route_id: str, home: str, name: str | None = None) -> None:
    is_new = tx.changed("routes.insert", id=route_id)
    tx.run("routes.serve", id=route_id, home=home, name=name)
    if is_new:
        alerts.tell_new_route(tx, route_id)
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


def tie(tx: Transaction, route_id: str, credential_id: str | None) -> None:
    """From now on, revoking that session or token ends this subscription."""
    tx.run("routes.tie", id=route_id, credential_id=credential_id)
    tx.announce(ROUTES_CHANGED)


def of_credential(tx: Transaction, credential_id: str) -> list[str]:
    return [
        route_id for (route_id,) in tx.rows("routes.of_credential", credential_id=credential_id)
    ]


def remove_of_credential(tx: Transaction, credential_id: str) -> None:
    """On whichever home they are served."""
    if tx.changed("routes.delete_of_credential", credential_id=credential_id):
        tx.announce(ROUTES_CHANGED)


def drop_browser(tx: Transaction, route_id: str, home: str) -> None:
    """Its push service has ended the subscription, of which its owner may know nothing."""
    for route in of_home(tx, home):
        if route.id == route_id:
            remove(tx, route_id, home)
            for other in notices.routes_that_hear(tx, None):
                notices.owe_report(tx, other, browser_gone(home, route))


def report(
    tx: Transaction, route_ids: Iterable[str], home: str, state: PluginState, detail: str | None
) -> None:
    """Record how a plugin is doing. When it has come up, its failed notices are due at once."""
    for route_id in route_ids:
        tx.run("routes.report", id=route_id, home=home, state=state, detail=detail)
        if state == "active" and tx.changed("notices.retry_now", route=route_id, now=tx.now):
            tx.announce(NoticeOwed())
    tx.announce(notices.ROUTE_STATE_CHANGED)


def set_chat_routes(tx: Transaction, home: str, wanted: Mapping[str, str | None]) -> None:
    """`wanted` has each route's id, with its name."""
    present = {route.id: route.name for route in of_home(tx, home) if route.subscription is None}
    for route_id, name in wanted.items() - present.items():
        add(tx, route_id, home, name)
    for route_id in present.keys() - wanted.keys():
        remove(tx, route_id, home)
