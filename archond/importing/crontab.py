"""A crontab, as Vixie's cron or cronie reads it."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

from archond.importing.cron_machine import CronMachine, Dialect
from archond.importing.entry import ImportedEntry
from archond.importing.job_names import name_for

MAX_DELAY_MINUTES = 24 * 60
"""cronie ignores a longer RANDOM_DELAY."""

DIFFERENCES = (
    "A job never starts while its last run goes on. It waits, and several that wait become one",
    "A job that exits with a code other than 0 has failed, which is a notice",
    "What cron would mail goes to your routes. Without a route, it is only in `archon logs NAME`",
    "In logs and notices, a variable's value of 8 characters or more is masked",
    "Jobs also get USER, archond's own variables and those of its `.env`",
)

_SETTING = re.compile(r"""(?P<name>[^\s=]+)[ \t]*=[ \t]*(?P<value>.*)""")
_TIME = r"-?(?P<time>@\w+|[^ \t@]\S*(?:[ \t]+\S+){4})[ \t]+"
_COMMAND = r"(?P<quiet>-n[ \t]+)?(?P<command>\S.*)"
_USERS_JOB = re.compile(_TIME + _COMMAND)
_SYSTEMS_JOB = re.compile(_TIME + r"(?P<user>\S+)[ \t]+" + _COMMAND)
_UP_TO_INPUT = re.compile(r"((?:\\.?|[^\\%])*+)%?(.*)", re.DOTALL)
_ESCAPES = {"vixie": re.compile(r"\\([%\\])"), "cronie": re.compile(r"(\\\\)|\\(%)")}
_VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

_CRONS_OWN = ("CRON_TZ", "HOME", "LOGNAME", "MAILFROM", "MAILTO", "RANDOM_DELAY", "SHELL")
"""These are no secrets, so they go into the binding itself."""


@dataclass
class _Settings:
    """Those above the line that is being read."""

    crons_own: dict[str, str] = field(default_factory=dict)
    blocks: list[dict[str, str]] = field(default_factory=list)
    """The other variables, in a block for each run of settings that a job has followed."""
    pending: dict[str, str] = field(default_factory=dict)

    def add(self, name: str, value: str) -> None:
        (self.crons_own if name in _CRONS_OWN else self.pending)[name] = value

    def blocks_for_a_job(self) -> list[dict[str, str]]:
        if self.pending:
            self.blocks, self.pending = [*self.blocks, self.pending], {}
        return self.blocks


def read_crontab(text: str, machine: CronMachine, *, has_users: bool) -> Iterator[ImportedEntry]:
    """An entry for each job. With `has_users`, as in /etc/crontab, each names its account."""
    given = {name: value for name, value in machine.variables.items() if name not in _CRONS_OWN}
    settings, above = _Settings(pending=given), ""
    for number, written in enumerate(text.split("\n"), 1):
        line, origin = written.lstrip(" \t"), f"line {number}"
        if not line or line.startswith("#"):
            # The last line of a longer comment is no title.
            above = "." if line and above else line
            continue
        if setting := _SETTING.fullmatch(line.rstrip(" \t")):
            if _VARIABLE_NAME.fullmatch(name := _unquoted(setting["name"])):
                value = _unquoted(setting["value"])
                settings.add(name, value.rstrip(" \t") if machine.trims_values else value)
            else:
                yield ImportedEntry(origin, obstacle=f"{name!r} can't name a variable")
        elif job := (_SYSTEMS_JOB if has_users else _USERS_JOB).fullmatch(line):
            yield _entry(origin, job.groupdict(), above.lstrip("# \t"), settings, machine)
        else:
            yield ImportedEntry(
                origin, obstacle="It is neither NAME=value, nor a time and a command"
            )
        above = ""


def split_input(written: str, dialect: Dialect = "vixie") -> tuple[str, str]:
    r"""A command and its standard input: `%` ends the first and each line of the second.

    `\%` is a plain `%` in both. Vixie's cron also makes one backslash of two in the command.
    """
    parts = _UP_TO_INPUT.fullmatch(written)
    assert parts
    command = _ESCAPES[dialect].sub(lambda found: "".join(found.groups("")), parts[1])
    stdin = re.sub(r"\\%|%", lambda found: "\n" if found[0] == "%" else "%", parts[2])
    is_ended = stdin.rstrip("\\")[-1:] in ("", "\n")
    return command, stdin if is_ended else f"{stdin}\n"


def _entry(
    origin: str, job: dict[str, str], comment: str, settings: _Settings, machine: CronMachine
) -> ImportedEntry:
    command, stdin = split_input(job["command"], machine.dialect)
    if not (trimmed := command.rstrip(" \t")).endswith("\\"):
        command = trimmed
    entry, own = ImportedEntry(origin, name_for(command, comment)), settings.crons_own
    if job.get("user", machine.user) != machine.user:
        entry.obstacle = f"It runs as {job['user']}: import it from that account"
    elif "~" in job["time"]:
        entry.obstacle = "`~` picks a time at random: write the one that you want"
    shell = own.get("SHELL", "/bin/sh")
    feed = f"printf %s {shlex.quote(stdin)} | " if stdin else ""
    is_ours = shell in ("/bin/bash", "/usr/bin/bash") and not stdin
    entry.binding = {
        "cwd": own.get("HOME", machine.home),
        "run": command if is_ours else feed + shlex.join([shell, "-c", command]),
        "env": own | {"LOGNAME": machine.user, "SHELL": shell},
    }
    entry.variables, entry.variables_name = settings.blocks_for_a_job(), "crontab"
    _carry_time(entry, job["time"], own, machine)
    # Without MAILTO, cron mails the crontab's owner. Only an empty one turns that off.
    if own.get("MAILTO") != "" and not job["quiet"]:
        entry.binding["notify"] = "output"
        if to := own.get("MAILTO"):
            entry.notes.append(f"The end of what it prints goes to your routes, and not to {to}")
    return entry


def _carry_time(entry: ImportedEntry, time: str, own: dict[str, str], machine: CronMachine) -> None:
    zone, is_cronie = own.get("CRON_TZ"), machine.dialect == "cronie"
    entry.trigger = {
        "type": "schedule",
        "cron": " ".join(time.split()),
        "timezone": zone if zone and is_cronie else machine.timezone,
        "catch_up": False,
    }
    if zone and not is_cronie and zone != machine.timezone:
        entry.notes.append(
            f"It stays in {machine.timezone}, as this cron ignores CRON_TZ. "
            "For a crontab from cronie, import with --dialect cronie"
        )
    delay = re.match(r"[0-9]{1,9}", own.get("RANDOM_DELAY", ""))
    if delay and 0 < (minutes := int(delay[0])) <= MAX_DELAY_MINUTES:
        entry.trigger["jitter"] = f"{minutes}m"
        if not is_cronie:
            entry.notes.append(
                f"It starts up to {minutes}m late, by RANDOM_DELAY, which this cron ignored"
            )
    elif own.get("RANDOM_DELAY", "0") != "0":
        entry.notes.append(f"It has no delay: RANDOM_DELAY must be 0 to {MAX_DELAY_MINUTES}")
    if time == "@reboot":
        entry.notes.append("It runs when the daemon first starts after a boot: install the service")


def _unquoted(text: str) -> str:
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1] if quoted else text
