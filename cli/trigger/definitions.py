"""Defining named triggers, switching them, and asking how they do."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import asyncclick as click
import msgspec

from archond.config.binding_table import BindingTable
from archond.errors import Invalid
from archond.operations.base import Nothing
from archond.operations.triggers import definitions
from archond.operations.triggers.status import AskStatus, trigger_status
from archond.triggers.interface import HOOKS_PATH, Trigger
from archond.triggers.registry import KINDS
from cli.support.calls import call
from cli.support.commands import command
from cli.support.invocation import flags, machine_zone, shell_path
from cli.support.options import pairs
from cli.support.output import json_when_piped, note, print_json, say
from cli.trigger.key_options import absolute, given_keys, key_options
from cli.trigger.views import print_triggers

_BINDING_OPTIONS = key_options({"binding": BindingTable})
_TRIGGER_OPTIONS = key_options(KINDS)
_LISTED_FIRST = ("run", "workflow", "cron", "every", "at", "timezone", "enabled")
"""In the help. They are all that a line of a crontab needs."""
_PATH = click.Path(path_type=Path)
_names = click.argument("names", metavar="NAME...", nargs=-1, required=True)


def _pairs_option(flag: str, metavar: str, text: str) -> Callable[[Callable[..., None]], Any]:
    return click.option(flag, metavar=metavar, multiple=True, help=text)


@command("set", params=[*_BINDING_OPTIONS, *_TRIGGER_OPTIONS])
@click.argument("name")
@click.option("--type", metavar="|".join(KINDS), help="The other options usually imply it.")
@click.option("--worktree/--in-place", default=None, help="Whether each run gets a git worktree.")
@click.option("--credential-env", metavar="VARIABLE", help="The variable that holds the secret.")
@click.option("--credential-file", type=_PATH, help="The file that holds the secret.")
@_pairs_option("--match", "POINTER=VALUE", "Fire only on this value. All replace the old rules.")
@_pairs_option("--map", "INPUT=POINTER", "Pass a part of the event. All replace the old ones.")
@_pairs_option("--input", "INPUT=TEXT", "Pass a fixed value. All replace the old ones.")
@_pairs_option("--setting", "KEY=VALUE", "Any key of the trigger: JSON if it parses, or text.")
@_pairs_option("--binding-setting", "KEY=VALUE", "The same, under [[bindings]].")
@click.option("--unset", "--unset-setting", metavar="KEY", multiple=True, help="Remove this key.")
@click.option("--enable/--disable", "enabled", default=None, help="A new trigger starts disabled.")
def set_trigger(name: str, **options: Any) -> None:
    """Say what to run and when. For a trigger that exists, only what is given changes."""
    settings, binding = _trigger_changes(options), _binding_changes(options)
    trigger_keys = {key for kind in KINDS.values() for key in kind.__struct_fields__}
    in_either = []
    for key in options["unset"]:
        if key not in (*trigger_keys, *BindingTable.__struct_encode_fields__):
            raise Invalid(f"There is no key {key!r} to unset")
        is_binding_key = key in BindingTable.__struct_encode_fields__
        if is_binding_key and key in trigger_keys - set(Trigger.__struct_fields__):
            in_either.append(key)
        else:
            (settings if key in trigger_keys else binding)[key] = None
    defaults = str(flags.folder), machine_zone(), shell_path()
    request = definitions.SetTrigger(name, settings, binding, in_either, *defaults)
    print_triggers(call(definitions.set_trigger, request), in_detail=True)


set_trigger.params.sort(key=lambda option: option.name not in _LISTED_FIRST)


def _trigger_changes(options: dict[str, Any]) -> dict[str, Any]:
    changes = given_keys(_TRIGGER_OPTIONS, options) | {"type": options["type"]}
    match: dict[str, list[str]] = {}
    for subject, wanted in pairs("--match", options["match"]):
        match.setdefault(subject, []).append(wanted)
    changes["match"] = {key: each if each[1:] else each[0] for key, each in match.items()} or None
    changes["inputs"] = dict(pairs("--map", options["map"])) or None
    if options["credential_env"] and options["credential_file"]:
        raise Invalid("Give --credential-env or --credential-file, not both")
    if variable := options["credential_env"]:
        changes["credential"] = {"type": "env", "name": variable}
    if file := options["credential_file"]:
        changes["credential"] = {"type": "file", "path": absolute(file)}
    return _given(changes | {"enabled": options["enabled"]}, pairs("--setting", options["setting"]))


def _binding_changes(options: dict[str, Any]) -> dict[str, Any]:
    changes = given_keys(_BINDING_OPTIONS, options)
    changes["inputs"] = dict(pairs("--input", options["input"])) or None
    if options["worktree"] is not None:
        changes["isolation"] = {"kind": "worktree" if options["worktree"] else "in-place"}
    changes["cwd"] = None if flags.cwd == Path() else str(flags.folder)
    return _given(changes, pairs("--binding-setting", options["binding_setting"]))


def _given(changes: dict[str, Any], settings: Iterable[tuple[str, str]]) -> dict[str, Any]:
    given = {key: value for key, value in changes.items() if value is not None}
    for key, text in settings:
        try:
            given[key] = msgspec.json.decode(text)
        except (msgspec.DecodeError, RecursionError):
            given[key] = text
    return given


@command()
@click.argument("name", required=False)
def status(name: str | None) -> None:
    """Show the named triggers, or all about one."""
    found = call(trigger_status, AskStatus(name, recent=10 if name else 1, warnings=bool(name)))
    print_triggers(found, in_detail=name is not None)


@command()
@_names
def enable(names: tuple[str, ...]) -> None:
    """Switch triggers on, or list what they lack and change nothing."""
    found = call(definitions.enable_trigger, definitions.SwitchTriggers(names[0], [*names[1:]]))
    print_triggers(found, in_detail=len(found.triggers) == 1)


@command()
@_names
@click.option("--withdraw", is_flag=True, help="Also drop their waiting requests and retries.")
def disable(names: tuple[str, ...], withdraw: bool) -> None:
    """Switch triggers off. What they have already asked for still runs."""
    done = call(definitions.disable_trigger, definitions.Disable(names[0], [*names[1:]], withdraw))
    withdrew = f", and withdrew {done.withdrawn} waiting requests or retries" if withdraw else ""
    print_json(done) if json_when_piped() else say(f"Disabled {', '.join(names)}{withdrew}.")


@command()
@click.argument("name")
@click.option("--yes", is_flag=True, help="Don't ask. Without a terminal it never does.")
def remove(name: str, yes: bool) -> None:
    """Remove a trigger, and its job unless another trigger runs that too."""
    if (
        not yes
        and sys.stdin.isatty()
        and input(f"Remove {name}? [y/N] ").lower() not in ("y", "yes")
    ):
        note("Nothing was changed.")
        sys.exit(1)
    done = call(definitions.remove_trigger, definitions.Named(name))
    print_json(done) if json_when_piped() else say(f"Removed {name}.")


@command()
@click.argument("old")
@click.argument("new")
def rename(old: str, new: str) -> None:
    """Rename a trigger. It keeps its progress, history, waiting work and alerts."""
    from archond.operations.triggers.renaming import Rename, rename_trigger

    found = call(rename_trigger, Rename(old, new))
    print_json(found) if json_when_piped() else say(f"Renamed {old} to {new}.")
    if (trigger := found.triggers[0]).type == "webhook":
        address = trigger.url or HOOKS_PATH + new
        note(f"Its sender must now post to {address}.", even_if_quiet=True)


@command()
def reload() -> None:
    """Check triggers.toml, and wait until the daemon runs what it says."""
    print_triggers(call(definitions.reload_triggers, Nothing()), in_detail=False)
