"""From a named trigger to a receipt. Its actor, its webhook and a person all come this way."""

from archond.config.home import Home, cli_identity
from archond.config.triggers import TriggersFile, check_triggers
from archond.errors import ConfigError, Conflict
from archond.journal import receipts, triggers, users
from archond.journal.transaction import Transaction
from archond.journal.triggers import Progress
from archond.model.base import Name, Record, View
from archond.model.binding import Binding
from archond.model.receipt import Accepted
from archond.model.signal import Match, Signal, trigger_source
from archond.model.trigger import Trigger
from archond.model.user import User
from archond.model.values import Inputs, digest
from archond.operations.base import Context, operation
from archond.operations.triggers.receipt_views import ReceiptView
from archond.operations.triggers.signals import conclude_firing, own_host
from archond.sources.document import Document
from archond.sources.matching import Matcher, signal_of
from archond.sources.verifier import delivery_id


class NoHost(ConfigError):
    def __init__(self) -> None:
        super().__init__("This home has no host name", hint="run `archon init`")


class Armed(Record, frozen=True):
    """A trigger with its binding resolved: all that is needed to fire it."""

    source: str
    trigger: Trigger
    binding: Binding

    def signal(self, event: object, occurred_at: str | None = None) -> Signal:
        """For an event of our own making, which only the trigger's `inputs` look into."""
        document = Document.of(event if self.trigger.inputs else None)
        result = Matcher(self.binding, [], self.trigger.inputs).match(document.get)
        return signal_of(self.source, None, digest(event), [result], occurred_at)

    def progress(self, tx: Transaction) -> Progress:
        """How far it has come since it was enabled, which this notes if it is news."""
        return triggers.enable(tx, self.source, self.trigger.binding, self.trigger.revision)


class FireTrigger(View, frozen=True):
    name: str
    delivery_id: Name | None = None
    inputs: Inputs = {}


def arm(tx: Transaction, home: Home, host: str, config: TriggersFile, trigger: Trigger) -> Armed:
    """Needs a write transaction, as a fresh home has no user yet."""
    table = config.bindings[trigger.binding]
    user = (
        find_user(tx, table.run_as)
        if table.run_as
        else users.find_or_add(tx, "cli", cli_identity())
    )
    binding = table.as_binding(host, user.id, config.path, f"{host}:{home.triggers}")
    return Armed(trigger_source(host, trigger.name), trigger, binding)


def find_user(tx: Transaction, run_as: str) -> User:
    """By id, by an identity such as `slack:U123`, or by a name that only one user has."""
    platform, _, name = run_as.partition(":")
    if user := tx.one(User, "users.by_id", id=run_as) or users.find(tx, platform, name):
        return user
    match [user for user in tx.all(User, "users.all") if user.display_name == run_as]:
        case [user]:
            return user
    raise ConfigError(
        f"run_as = {run_as!r} names no user, or several", hint="use an id from `archon user list`"
    )


def record(tx: Transaction, armed: Armed, signal: Signal) -> Accepted:
    """A trigger goes by a delivery's id alone, so another body under a known id is a duplicate."""
    try:
        accepted = receipts.accept(tx, signal)
    except Conflict:
        ((_, first),) = tx.rows(
            "receipts.delivery", source=armed.source, delivery_id=signal.delivery_id
        )
        accepted = Accepted(first, "duplicate")
    triggers.count(tx, armed.source, armed.binding.binding_id, accepted)
    return accepted


@operation("trigger.fire", "admin")
async def fire_trigger(context: Context, request: FireTrigger) -> ReceiptView:
    """Ask for a run of an enabled trigger's binding, now."""
    runtime = context.runtime
    config = await runtime.offload(lambda: check_triggers(runtime.home))
    trigger, host = config.trigger(request.name), own_host(runtime)
    if not trigger.enabled:
        raise Conflict(
            f"The trigger {trigger.name!r} is disabled",
            hint=f"run `archon trigger enable {trigger.name}`",
        )
    if host is None:
        raise NoHost

    def ask(tx: Transaction) -> tuple[Signal, Accepted]:
        armed = arm(tx, runtime.home, host, config, trigger)
        matches = [Match(armed.binding, digest(armed.binding), request.inputs)]
        signal = Signal(
            armed.source,
            delivery_id(request.delivery_id),
            digest(request.inputs),
            "matched",
            "manual",
            matches,
        )
        return signal, record(tx, armed, signal)

    signal, accepted = await runtime.commit(ask)
    return await conclude_firing(context, signal, accepted, host)
