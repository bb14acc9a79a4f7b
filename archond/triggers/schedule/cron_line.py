"""Cron lines as people type them, in the form that cronsim reads."""

import re

AT_BOOT = "@reboot"
NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_DAYS = "sunday monday tuesday wednesday thursday friday saturday"
_MONTHS = "january february march april may june july august september october november december"


def plain_line(typed: str) -> str:
    """Whatever is not understood is left as it is, for cronsim to refuse by its field."""
    line = typed.strip().lower()
    fields = re.sub(r",\s+", ",", NICKNAMES.get(line, line)).split()
    if len(fields) not in (5, 6):
        return line
    *times, day, month, weekday = fields
    if len(fields) == 6 and day == "?" and re.search(r"(?<![#/])[0-9]", weekday):
        raise ValueError(
            f"cron = {typed!r}: with six fields and a ?, day 1 is Sunday to some tools and Monday "
            "to others. Name the day, as in MON"
        )
    weekday = _shortened(weekday, _DAYS)
    weekday = re.sub(r"(?<!sun)(?<!0)-sun\b", "-7", weekday)  # A range can't run down to day 0.
    day, weekday = ("*" if field == "?" else field for field in (day, weekday))
    return " ".join([*times, day, _shortened(month, _MONTHS), weekday])


def _shortened(field: str, names: str) -> str:
    """`sunday`, `tues` and `sept` become their first three letters."""

    def shorten(word: re.Match[str]) -> str:
        is_name = any(name.startswith(word[0]) for name in names.split())
        return word[0][:3] if is_name else word[0]

    return re.sub(r"[a-z]{4,}", shorten, field)
