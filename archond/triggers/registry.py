"""The kinds of trigger. This is the only place that lists them."""

from archond.triggers.interface import Trigger
from archond.triggers.poll import Poll
from archond.triggers.schedule import Schedule
from archond.triggers.watch import Watch
from archond.triggers.webhook import Webhook

KINDS: dict[str, type[Trigger]] = {}
"""By the `type` that triggers.toml gives. If `trigger set` implies several, the first wins."""


def register(kind: type[Trigger]) -> None:
    """A kind that lacks one of the required methods is refused, by mypy and again here."""
    if lacking := sorted(kind.__abstractmethods__):
        raise TypeError(f"The trigger kind {kind.__name__} lacks {', '.join(lacking)}")
    KINDS[str(kind.__struct_config__.tag)] = kind


register(Schedule)
register(Poll)
register(Watch)
register(Webhook)
