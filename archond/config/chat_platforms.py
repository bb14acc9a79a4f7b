"""The chat platforms whose plugins ship with archond, and the variables that each one reads."""

from archond.model.base import Record


class Platform(Record, frozen=True):
    """Its plugin is the class `Id` in the module `actors/notices/chat/id.py`."""

    display_name: str
    tokens: tuple[str, ...]
    """The variables that hold its secrets. Its plugin gets them, and no step or other plugin."""
    optional_tokens: tuple[str, ...] = ()
    """The same, but `doctor` does not miss them."""
    allowlist: str | None = None
    """The variable that lists who may press its buttons, if it has any."""
    capabilities: tuple[str, ...] = ()
    """Those of its descriptor that not every plugin has."""


APPRISE = "apprise"
"""Its destinations are variables, each of which holds a secret URL."""

PLATFORMS = {
    "slack": Platform(
        "Slack", ("SLACK_BOT_TOKEN", "SLACK_APP_TOKEN"), allowlist="SLACK_ALLOWED_USER_IDS"
    ),
    "telegram": Platform(
        "Telegram", ("TELEGRAM_BOT_TOKEN",), allowlist="TELEGRAM_ALLOWED_USER_IDS"
    ),
    "ntfy": Platform(
        "ntfy", (), optional_tokens=("NTFY_TOKEN",), capabilities=("checkDestinations",)
    ),
    APPRISE: Platform("Apprise", (), capabilities=("checkDestinations", "longReports")),
}

CHAT_TOKENS = {name: each.tokens + each.optional_tokens for name, each in PLATFORMS.items()} | {
    "discord": ("DISCORD_BOT_TOKEN",)  # For Archon's plugin, which a home may have installed.
}
