"""The name that a person would give to a job of a crontab."""

import re
import shlex
from collections.abc import Iterator
from itertools import dropwhile, groupby, pairwise
from pathlib import PurePosixPath

from archond.importing.entry import as_name

MAX_COMMENT_WORDS = 4
_LOOKED_AT_CHARACTERS = 1000

_WHEN = re.compile(
    r"(run|runs|every|each|at|on|once|a|an|per|[0-9]+(am|pm|h|m)?|am|pm|midnight|noon|(re)?boot"
    r"|(min(ute)?|hour|day|dai|night|week|month|year|morning|\w+day)(s|ly)?|jobs?|cron)"
)
_ASIDE = re.compile(r"(todo|fixme|xxx|note|disabled|added|was)\b", re.IGNORECASE)
_PREPARES = re.compile(
    r"cd|test|\[\[?|sleep|source|\.|export|set|umask|ulimit|command|which|type|pgrep|pidof|true|:"
    r"|mountpoint|mkdir|exit|fi|done|for|\}"
)
_ONLY_PRINTS = re.compile(r"echo|printf|date|cat")
_WRAPS = re.compile(
    r"if|then|else|do|!|\{|env|exec|time|nohup|setsid|nice|ionice|chrt|timeout|flock|run-one|sudo"
    r"|chronic|cronic|systemd-cat|xvfb-run|(ba|da|z|k)?sh|python[0-9.]*|php[0-9.]*|perl|ruby|node"
    r"|java|npx|uv|poetry|pipenv|bundle|run"
)
_TAKES_A_VALUE = {"sudo": ("-u", "-g"), "systemd-cat": ("-t", "-p"), "timeout": ("-s",)}
_HAS_SUBCOMMANDS = re.compile(
    r"apt(-get)?|artisan|borg|btrfs|brew|certbot|docker(-compose)?|git|make|manage|npm|occ|podman"
    r"|rake|rclone|restic|service|systemctl|wp|zfs|zpool"
)
"""Only these lend their arguments to a name. Another program's might be a secret."""
_NAMES_NO_WORK = re.compile(r"-[uperw]|--(user(name)?|pass\w*|token|env|repo|workdir)")
"""The options whose value is no subcommand."""
_SAYS_LITTLE = re.compile(r"run|main|cron|index|app|start|job|script|task")
_PLAIN_FOLDERS = re.compile(r"s?bin|usr|local|opt|srv|scripts?|src|html|public|www|var|\W.*")


def name_for(command: str, comment: str = "") -> str:
    """After the short comment above it, or else its work: `cd /srv && nice ./backup.sh`."""
    words = comment.removeprefix("Ansible:").lower().strip(" .:").split()
    is_short = len(words) <= MAX_COMMENT_WORDS and all(re.fullmatch(r"[\w-]+", w) for w in words)
    is_title = is_short and not _ASIDE.match(comment)
    if is_title and not all(map(_WHEN.fullmatch, words)) and re.search("[a-z]", "".join(words)):
        return as_name("-".join(words))
    return as_name(_after_work(command[:_LOOKED_AT_CHARACTERS]))


def _after_work(script: str) -> str:
    folder, fallback = "", ""
    for words, written in _commands(script):
        program, *arguments = _unwrapped(words) or [":"]
        name = PurePosixPath(program).name or program
        if " " in program and program != script.strip():
            return _after_work(program)  # As after `sh -c`.
        if name == "cd" and arguments:
            folder = arguments[0]
        elif _ONLY_PRINTS.fullmatch(name):
            fallback = fallback or PurePosixPath(written).stem or name
        elif not _PREPARES.fullmatch(name):
            return _after_program(PurePosixPath(folder, program), arguments)
    return fallback


def _commands(script: str) -> Iterator[tuple[list[str], str]]:
    """Each simple command's words, and the file that it writes."""
    lexer = shlex.shlex(script, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        tokens = list(lexer)
    except ValueError:
        tokens = script.split()
    for parts, group in groupby(tokens, lambda token: bool(re.fullmatch(r"[;&|()]+", token))):
        if not parts:
            words = list(group)
            files = (to for sign, to in pairwise(words) if ">" in sign and to != "/dev/null")
            end = next((at for at, word in enumerate(words) if re.match("[<>&]", word)), None)
            yield words[:end], next((each for each in files if not each.isdecimal()), "")


def _unwrapped(words: list[str]) -> list[str]:
    """From the real program on, past variables, and wrappers with their options."""
    wrapper, before, has_lock = "", "", False
    for at, word in enumerate(words):
        is_option = word.startswith("-") or re.fullmatch(r"[0-9][0-9.]*[smhd]?|\w+=.*", word)
        if _WRAPS.fullmatch(name := PurePosixPath(word).name) and not word.endswith("/run"):
            wrapper = name
        elif is_option or before in _TAKES_A_VALUE.get(wrapper, ()):
            pass
        elif wrapper == "flock" and not has_lock:
            has_lock = True
        else:
            return words[at:]
        before = word
    return []


def _after_program(path: PurePosixPath, arguments: list[str]) -> str:
    name = path.stem
    free = (word for last, word in pairwise(["", *arguments]) if not _NAMES_NO_WORK.fullmatch(last))
    plain = [word for word in free if re.fullmatch(r"[a-z][a-z_:-]*", word)]
    if _HAS_SUBCOMMANDS.fullmatch(name):
        has_two = name in ("docker", "podman", "service", "systemctl")
        return "-".join([name, *plain[: 2 if has_two else 1]]).replace("_", "-")
    if name in ("curl", "wget"):
        hosts = (re.match(r"https?://(?:[^/]*@)?(?:www\.)?([\w.-]+)", each) for each in arguments)
        return next((f"{name}-{host[1]}" for host in hosts if host), name)
    if name in ("find", "rm", "rsync", "run-parts"):
        places = [each for each in arguments if each.startswith(("/", "~", "$HOME"))]
        return f"{name}-{PurePosixPath(places[0].rstrip('*')).name}" if places else name
    if _SAYS_LITTLE.fullmatch(name):
        folders = dropwhile(_PLAIN_FOLDERS.fullmatch, reversed(path.parent.parts))
        return next(folders, name)
    return name
