"""The fixes for what people get wrong in triggers.toml."""

import re
import unicodedata
from collections.abc import Collection

from archond.config.binding_table import BindingTable
from archond.config.slips import folded, slip_for
from archond.triggers.registry import KINDS

_OTHER_TOOLS_WORDS = {
    "cron": "schedule crontab on_calendar calendar",
    "every": "interval period frequency",
    "at": "time",
    "timezone": "tz zone",
    "enabled": "active",
    "path": "dir directory folder",
    "ignore": "exclude",
    "match": "filter when if",
    "run": "command cmd exec exec_start script shell bash",
    "cwd": "dir directory workdir working_dir working_directory",
    "env": "environment vars",
    "env_file": "environment_file",
    "run_as": "user",
    "capacity": "concurrency parallel",
    "overlap": "concurrency_policy",
    "retries": "retry attempts max_attempts max_retries tries",
    "jitter": "random_delay splay",
    "bindings": "jobs",
}


def fix_for_key(key: str, known: Collection[str]) -> str | None:
    """For an unknown key in a table that takes `known`: the key that was meant, or its place."""
    if meant := _meant(key, known):
        return f"did you mean {meant!r}?"
    if meant := _meant(key, BindingTable.__struct_encode_fields__):
        return f"write `{meant}` in a binding, under [[bindings]]"
    for name, kind in KINDS.items():
        if meant := _meant(key, kind.__struct_encode_fields__):
            return f'`{meant}` is for a trigger with type = "{name}"'
    return None


def fix_for_syntax(text: str, error: str) -> str | None:
    """Names the character at which TOML stopped, if it only looks like a space or a quote."""
    if (place := re.search(r"at line (\d+), column (\d+)", error)) is None:
        return None
    found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
    if found.isascii():
        return None
    plain = {"Zs": "a plain space", "Pi": "a straight quote", "Pf": "a straight quote"}
    instead = plain.get(unicodedata.category(found))
    name = unicodedata.name(found, "character").lower()
    return f"that is a {name}, U+{ord(found):04X}: " + (
        f"type {instead}" if instead else "remove it"
    )


def _meant(key: str, known: Collection[str]) -> str | None:
    for ours, words in _OTHER_TOOLS_WORDS.items():
        if ours in known and folded(key) in map(folded, words.split()):
            return ours
    return slip_for(key, known)
