"""Users, and the identities on other platforms that resolve to them."""

from archond.errors import ConfigError, Conflict, Invalid, NotFound
from archond.journal.transaction import Transaction
from archond.model.base import new_id
from archond.model.changes import TopicChanged
from archond.model.user import Role, User

RIGHTS_CHANGED = TopicChanged("users")


def get(tx: Transaction, user_id: str) -> User:
    if user := by_id(tx, user_id):
        return user
    raise NotFound(f"No user has the id {user_id!r}", hint="see `archon user list`")


def named(tx: Transaction, text: str) -> User:
    """By anything that `archon user list` shows, or by the start of an id."""
    found = _called(tx, text) or [u for u in everyone(tx) if text and u.id.startswith(text)]
    if len(found) > 1:
        raise Invalid(f"{text!r} fits several users", hint="use an id from `archon user list`")
    return found[0] if found else get(tx, text)


def by_id(tx: Transaction, user_id: str) -> User | None:
    return tx.one(User, "users.by_id", id=user_id)


def everyone(tx: Transaction) -> list[User]:
    return tx.all(User, "users.all")


def identities(tx: Transaction) -> list[tuple[str, str]]:
    """Pairs of a user's id and an identity, such as `slack:U123`."""
    return list(tx.rows("users.identities"))


def find(tx: Transaction, platform: str, name: str) -> User | None:
    return tx.one(User, "users.by_identity", platform=platform, name=name)


def run_as(tx: Transaction, named: str) -> User:
    """Not by the start of an id, which a later user could make ambiguous in a file that stays."""
    match _called(tx, named):
        case [user]:
            return user
    raise ConfigError(
        f"run_as = {named!r} names no user, or several", hint="use an id from `archon user list`"
    )


def _called(tx: Transaction, text: str) -> list[User]:
    """By id, by an identity such as `slack:U123`, or else by name."""
    platform, _, name = text.partition(":")
    if user := by_id(tx, text) or find(tx, platform, name):
        return [user]
    return [user for user in everyone(tx) if user.display_name == text]


def find_or_add(tx: Transaction, platform: str, name: str, display_name: str = "") -> User:
    """The user behind an identity. The local CLI's is the first admin; all others are members."""
    if user := find(tx, platform, name):
        return user
    role: Role = "admin" if platform == "cli" and not tx.value("users.any_admin") else "member"
    user = add(tx, User(new_id(), role, display_name or name))
    link(tx, user.id, platform, name)
    return user


def add(tx: Transaction, user: User) -> User:
    if not tx.changed("users.insert", id=user.id, role=user.role, display_name=user.display_name):
        raise Conflict(f"A user already has the id {user.id}")
    return user


def set_role(tx: Transaction, user_id: str, role: Role) -> User:
    tx.run("users.set_role", id=user_id, role=role)
    tx.announce(RIGHTS_CHANGED)
    return get(tx, user_id)


def link(tx: Transaction, user_id: str, platform: str, name: str, *, move: bool = False) -> None:
    holder = find(tx, platform, name)
    if holder and holder.id != user_id and not move:
        raise Conflict(
            f"{platform}:{name} belongs to the user {holder.id}", hint="pass --move to take it"
        )
    tx.run("users.link", platform=platform, name=name, user_id=user_id)
    if holder:
        tx.announce(RIGHTS_CHANGED)
