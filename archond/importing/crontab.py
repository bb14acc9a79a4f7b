"""A crontab, as Vixie's cron and cronie read it."""

import re
import shlex
from collections.abc import Iterator
from pathlib import PurePosixPath

from archond.importing.entry import ImportedEntry, as_name
from archond.model.base import Record

_SETTING = re.compile(r"""(?P<name>[^\s=]+)[ \t]*=[ \t]*(?P<value>.*)""")
_TIME = r"-?(?P<time>@\w+|[^ \t@]\S*(?:[ \t]+\S+){4})[ \t]+"
_COMMAND = r"(?P<quiet>-n[ \t]+)?(?P<command>\S.*)"
_USERS_JOB = re.compile(_TIME + _COMMAND)
_SYSTEMS_JOB = re.compile(_TIME + r"(?P<user>\S+)[ \t]+" + _COMMAND)
_ESCAPE_OR_PERCENT = re.compile(r"\\.|%")
_VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

_CRONS_OWN = {"CRON_TZ", "LOGNAME", "MAILTO", "MAILFROM", "RANDOM_DELAY"}
_WRAPPERS = {"bash", "env", "exec", "flock", "ionice", "nice", "python", "python3", "sh", "timeout"}


class Account(Record, frozen=True):
    """Whose crontab it is, and on what machine."""

    user: str
    home: str
    timezone: str


def read_crontab(text: str, account: Account, *, has_users: bool) -> Iterator[ImportedEntry]:
    """An entry for each job. With `has_users`, as in /etc/crontab, each names its account."""
    settings: dict[str, str] = {}
    for number, written in enumerate(text.split("\n"), 1):
        line, origin = written.strip(" \t"), f"line {number}"
        if not line or line.startswith("#"):
            continue
        if setting := _SETTING.fullmatch(line):
            if _VARIABLE_NAME.fullmatch(name := _unquoted(setting["name"])):
                settings[name] = _unquoted(setting["value"])
            else:
                yield ImportedEntry(origin, obstacle=f"{name!r} can't name a variable")
        elif job := (_SYSTEMS_JOB if has_users else _USERS_JOB).fullmatch(line):
            yield _entry(origin, job.groupdict(), settings, account)
        else:
            yield ImportedEntry(
                origin, obstacle="It is neither NAME=value, nor a time and a command"
            )


def split_input(written: str) -> tuple[str, str]:
    """A command and its standard input: `%` ends the first and each line of the second."""
    meaning = {"%": "\n", r"\%": "%"}
    text = _ESCAPE_OR_PERCENT.sub(lambda found: meaning.get(found[0], found[0]), written)
    command, _, stdin = text.partition("\n")
    return command, stdin if not stdin or stdin.endswith("\n") else f"{stdin}\n"


def _entry(
    origin: str, job: dict[str, str], settings: dict[str, str], account: Account
) -> ImportedEntry:
    command, stdin = split_input(job["command"])
    entry = ImportedEntry(origin, _name_for(command))
    if job.get("user", account.user) != account.user:
        entry.obstacle = f"It runs as {job['user']}: import it from that account"
    elif "~" in job["time"]:
        entry.obstacle = "`~` picks a time at random: write the one that you want"
    entry.trigger = {
        "type": "schedule",
        "cron": " ".join(job["time"].split()),
        "timezone": settings.get("CRON_TZ") or account.timezone,
        "catch_up": False,
    }
    shell = settings.get("SHELL", "/bin/sh")
    feed = f"printf %s {shlex.quote(stdin)} | " if stdin else ""
    is_ours = PurePosixPath(shell).name == "bash" and not stdin
    entry.binding = {
        "cwd": settings.get("HOME", account.home),
        "run": command if is_ours else feed + shlex.join([shell, "-c", command]),
        "env": {"LOGNAME": account.user, "SHELL": shell},
    }
    entry.variables = {
        name: value for name, value in settings.items() if name not in {*_CRONS_OWN, "SHELL"}
    }
    if settings.get("MAILTO") or job["quiet"]:
        entry.notes.append("No mail is sent: output is in the run's log, and a failure is a notice")
    if "RANDOM_DELAY" in settings:
        entry.notes.append("It starts on time, without RANDOM_DELAY")
    return entry


def _unquoted(text: str) -> str:
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1] if quoted else text


def _name_for(command: str) -> str:
    """Name a job after its main program: `cd /srv && nice ./backup.sh` is `backup`."""
    work = re.sub(r"^((cd|test|sleep|\[)\s[^;&|]*(;|&&|\|\|)\s*)+", "", command)
    for word in work.split():
        stem = PurePosixPath(word.strip("'\"(){")).stem
        if stem[:1].isalpha() and stem not in _WRAPPERS and not re.search(r"=|\.lock$", word):
            return as_name(stem)
    return "job"
