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
from archond.model.pointer import FIELD, HEADER, QUERY
from archond.sources.schemes import METHODS, SCHEMES

DIFFERENCES = (
    "A hook's deliveries run one at a time, in order, and are answered with 202 and JSON",
    "Commands get HOME, USER, LANG, PATH and archond's `.env`, and not webhook's own variables",
    "JSON is read under any content type. XML is one text, and broken JSON starts nothing",
    "A passed object keeps its keys' order and its escapes, and a null is `null`, not `<nil>`",
    "A command that exits with a code other than 0 has failed, which is a notice",
)

_AS_ENTIRE_PAYLOAD = (
    'entire="${{{0}:-null}}"; case "$entire" in "["*) entire="{{\\"root\\":$entire}}";; esac'
)
"""webhook calls an array `root`."""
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
    if any(map(has_template, (*entry.binding.values(), *entry.values))):
        entry.obstacle = "It uses a template for more than a secret: write the value out"
    for argument in hook.parse_parameters_as_json:
        if argument == _FORM_PAYLOAD:
            entry.trigger = _inside_form_payload(entry.trigger)
        else:
            entry.lost.append(f"Reading {argument} as JSON")
    if optional := [name for name, place in entry.trigger.get("inputs", {}).items() if place]:
        entry.trigger["optional"] = optional
    entry.trigger["methods"] = [each for each in METHODS if each in (hook.methods or METHODS)]
    if not entry.trigger["methods"]:
        entry.obstacle = f"Its http-methods has none of {', '.join(METHODS)}"
    reads_fields = any(each.startswith(("/", FIELD)) for each in _references(entry))
    if reads_fields and "xml" in str(hook.incoming_payload_content_type):
        entry.lost.append("Reading the body's fields from XML")
    entry.notes += _differences(entry, hook)
    return entry


def _script(entry: ImportedEntry, hook: HookDefinition, cwd: PurePosixPath) -> str:
    lines, assignments, constants = [], [], {}
    for argument in hook.pass_environment_to_command:
        name = argument.envname or f"HOOK_{argument.name}"
        if argument.source == "string" and name.isascii() and name.isidentifier():
            constants[name] = argument.name
        else:
            assignment = f"{shlex.quote(name)}={_word(entry, argument)}"
            assignments.append(_if_present(entry, argument, assignment))
    entry.variables = [constants] if constants else []
    if hook.pass_file_to_command:
        lines.append("set -e; files=$(mktemp -d); trap 'rm -r \"$files\"' EXIT")
    for number, argument in enumerate(hook.pass_file_to_command):
        decode = " | base64 --decode" if argument.base64decode else ""
        lines.append(f'printf %s {_word(entry, argument)}{decode} > "$files/{number}"')
        name = argument.envname or f"HOOK_{argument.name.upper()}"
        assignments.append(_if_present(entry, argument, f'{shlex.quote(name)}="$files/{number}"'))
    # With a working directory, webhook looks there and not on PATH.
    program = cwd / hook.execute_command if hook.command_working_directory else hook.execute_command
    arguments = [_word(entry, argument) for argument in hook.pass_arguments_to_command]
    words = [*(["env", *assignments] if assignments else []), shlex.quote(str(program)), *arguments]
    if any(argument.source == "entire-payload" for argument in hook.passed):
        lines.insert(0, _AS_ENTIRE_PAYLOAD.format(_variable(entry, Argument("entire-payload"))))
    return "\n".join([*lines, " ".join(words)])


def _word(entry: ImportedEntry, argument: Argument) -> str:
    """One word of bash. A part of the delivery comes by variable, and so is never code."""
    if argument.source == "string":
        return shlex.quote(argument.name)
    if (variable := _variable(entry, argument)) is None:
        entry.lost.append(f"The value of {argument}, which would be passed as empty")
        return "''"
    return '"$entire"' if argument.source == "entire-payload" else f'"${variable}"'


def _if_present(entry: ImportedEntry, argument: Argument, word: str) -> str:
    """webhook sets no variable for a value that the delivery lacks."""
    variable = _variable(entry, argument)
    return f"${{{variable}+{word}}}" if variable and argument.reference() else word


def _variable(entry: ImportedEntry, argument: Argument) -> str | None:
    """That of the input which maps an argument, or None if none can."""
    reference = argument.reference()
    if reference is None or reference.lower() == _place_of_proof(entry.trigger):
        return None
    inputs: dict[str, str] = entry.trigger.setdefault("inputs", {})
    name = re.sub(r"[^a-z0-9]+", "_", argument.name.lower()).strip("_") or "payload"
    name = name if name[0].isalpha() and not name.endswith("_file") else f"in_{name}_"
    while inputs.setdefault(name, reference) != reference:
        name += "_"
    return f"INPUTS_{name.upper()}"


def _place_of_proof(trigger: dict[str, Any]) -> str:
    """No receipt may hold what is there."""
    scheme = SCHEMES[trigger["auth"]]
    name = trigger.get("parameter") or trigger.get("header") or scheme.header
    return f"{QUERY if scheme.carrier == 'query' else HEADER}{name}".lower()


def _inside_form_payload(trigger: dict[str, Any]) -> dict[str, Any]:
    def inside(reference: str) -> str:
        return "" if reference == "/payload" else reference.replace(f"{FIELD}payload.", FIELD, 1)

    match = {inside(key): wanted for key, wanted in trigger.get("match", {}).items()}
    inputs = {name: inside(reference) for name, reference in trigger.get("inputs", {}).items()}
    return trigger | {key: each for key, each in (("match", match), ("inputs", inputs)) if each}


def _differences(entry: ImportedEntry, hook: HookDefinition) -> Iterator[str]:
    if entry.name != hook.id:
        yield f"Its path is no longer /hooks/{hook.id}"
    if others := sorted(hook.methods - set(METHODS)):
        yield f"It does not answer {', '.join(others)}"
    if unused := [key for key, value in asdict(hook).items() if value and "response" in key]:
        keys = ", ".join(unused).replace("_", "-")
        yield f"It answers 202 or 401 before the command runs, without {keys}"
    if hook.incoming_payload_content_type:
        yield "The body is read by its own type, without incoming-payload-content-type"
    sources = {argument.source for argument in hook.passed}
    if "raw-request-body" in sources:
        yield "A body of JSON or a form is passed as compact JSON, and not byte for byte"
    if "/payload" in _references(entry):
        yield "A form's `payload` field is read as the body itself, so it is not at /payload"
    if hook.pass_file_to_command:
        yield "Its files are in a temporary folder, and not in its working directory"


def _references(entry: ImportedEntry) -> list[str]:
    return [*entry.trigger.get("match", {}), *entry.trigger.get("inputs", {}).values()]
