"""A hook of adnanh/webhook, as a webhook trigger and the command that it runs."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
from msgspec.structs import asdict

from archond.importing.entry import ImportedEntry, as_name
from archond.importing.hook_rules import carry_rule
from archond.importing.hooks_file import Argument, HookDefinition, has_template, read_hooks

_FORM_PAYLOAD = Argument("payload", "payload")
"""A form's `payload` field, which is the document itself here."""


def read_hooks_file(path: Path, folder: str) -> Iterator[ImportedEntry]:
    """An entry for each hook in the file. `folder` is the one in which webhook ran."""
    for number, data in enumerate(read_hooks(path), 1):
        origin = f"hook {data.get('id', number) if isinstance(data, dict) else number!r}"
        try:
            yield _entry(origin, msgspec.convert(data, HookDefinition), folder)
        except msgspec.ValidationError as error:
            yield ImportedEntry(origin, obstacle=str(error).replace("`$.", "`"))


def _entry(origin: str, hook: HookDefinition, folder: str) -> ImportedEntry:
    entry = ImportedEntry(origin, as_name(hook.id), {"type": "webhook"})
    carry_rule(entry, hook.trigger_rule)
    cwd = PurePosixPath(folder, hook.command_working_directory)
    # webhook starts a process for every delivery, so none may be merged with another.
    entry.binding = {"cwd": str(cwd), "run": _script(entry, hook, cwd), "overlap": "queue"}
    if any(map(has_template, (*entry.binding.values(), *entry.variables.values()))):
        entry.obstacle = "It uses a template for more than a secret: write the value out"
    for argument in hook.parse_parameters_as_json:
        if argument == _FORM_PAYLOAD:
            entry.trigger = _inside_form_payload(entry.trigger)
        else:
            entry.lost.append(f"Reading {argument} as JSON")
    entry.notes += _differences(entry, hook)
    return entry


def _script(entry: ImportedEntry, hook: HookDefinition, cwd: PurePosixPath) -> str:
    lines, assignments = [], []
    for argument in hook.pass_environment_to_command:
        name = argument.envname or f"HOOK_{argument.name}"
        if argument.source == "string" and name.isascii() and name.isidentifier():
            entry.variables[name] = argument.name
        else:
            assignments.append(f"{shlex.quote(name)}={_word(entry, argument)}")
    if hook.pass_file_to_command:
        lines.append("set -e; files=$(mktemp -d); trap 'rm -r \"$files\"' EXIT")
    for number, argument in enumerate(hook.pass_file_to_command):
        decode = " | base64 --decode" if argument.base64decode else ""
        lines.append(f'printf %s {_word(entry, argument)}{decode} > "$files/{number}"')
        name = argument.envname or f"HOOK_{argument.name.upper()}"
        assignments.append(f'{shlex.quote(name)}="$files/{number}"')
    # With a working directory, webhook looks there and not on PATH.
    program = cwd / hook.execute_command if hook.command_working_directory else hook.execute_command
    arguments = [_word(entry, argument) for argument in hook.pass_arguments_to_command]
    words = [*(["env", *assignments] if assignments else []), shlex.quote(str(program)), *arguments]
    return "\n".join([*lines, " ".join(words)])


def _word(entry: ImportedEntry, argument: Argument) -> str:
    """One word of bash. A part of the delivery comes by variable, and so is never code."""
    if argument.source == "string":
        return shlex.quote(argument.name)
    if (reference := argument.reference()) is None:
        entry.lost.append(f"The value of {argument}, which would be passed as empty")
        return "''"
    if argument.source == "raw-request-body":
        entry.notes.append("The body is passed as compact JSON, and not byte for byte")
    inputs: dict[str, str] = entry.trigger.setdefault("inputs", {})
    name = re.sub(r"[^a-z0-9]+", "_", argument.name.lower()).strip("_") or "payload"
    name = name if name[0].isalpha() and not name.endswith("_file") else f"in_{name}_"
    while inputs.setdefault(name, reference) != reference:
        name += "_"
    return f'"$INPUTS_{name.upper()}"'


def _inside_form_payload(trigger: dict[str, Any]) -> dict[str, Any]:
    def inside(reference: str) -> str:
        return re.sub(r"^/payload(?=/|$)", "", reference)

    match = {inside(key): wanted for key, wanted in trigger.get("match", {}).items()}
    inputs = {name: inside(reference) for name, reference in trigger.get("inputs", {}).items()}
    return trigger | {key: each for key, each in (("match", match), ("inputs", inputs)) if each}


def _differences(entry: ImportedEntry, hook: HookDefinition) -> Iterator[str]:
    if entry.name != hook.id:
        yield f"Its path is no longer /hooks/{hook.id}"
    if {method.strip().upper() for method in hook.http_methods} - {"POST"}:
        yield "It answers POST, and no other method"
    if unused := [key for key, value in asdict(hook).items() if value and "response" in key]:
        keys = ", ".join(unused).replace("_", "-")
        yield f"It answers 202 or 401 before the command runs, without {keys}"
    if hook.incoming_payload_content_type:
        yield "The body is read as JSON or a form, without incoming-payload-content-type"
    if any(entry.trigger.get("inputs", {}).values()):
        yield "A delivery that lacks a passed value is rejected, where webhook passed nothing"
