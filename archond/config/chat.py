"""The variables that hold chat tokens. Each platform's plugin gets its own, and a step none."""

CHAT_TOKENS = {
    "slack": ("SLACK_BOT_TOKEN", "SLACK_APP_TOKEN"),
    "telegram": ("TELEGRAM_BOT_TOKEN",),
    "discord": ("DISCORD_BOT_TOKEN",),
    "ntfy": ("NTFY_TOKEN",),
}
