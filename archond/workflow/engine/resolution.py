"""The one place where a reference becomes a value."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Raw

from archond.errors import Invalid
from archond.model.step import Output
from archond.workflow.engine.context import Frame, Value, Visit
from archond.workflow.engine.outputs import read_whole
from archond.workflow.engine.variables import variables_of
from archond.workflow.language.quoting.syntax import edited
from archond.workflow.language.references import Reference, find, whole
from archond.workflow.language.structured import find_json

_EMPTY = Value("")


def resolve(visit: Visit, reference: Reference) -> Value:
    try:
        match reference.kind:
            case "input":
                return _input(visit, reference.name)
            case "variable":
                return _variable(visit, reference.name)
            case "previous":
                return _previous(visit.frame, reference)
            case "node":
                return _output(visit.frame, reference)
    except Invalid as error:
        raise Invalid(f"{reference.written}: {error.message}", hint=error.hint) from error


def fill(visit: Visit, text: str) -> str:
    """Put values into prose, in one pass: a reference inside a value stays as it is.

    So does one that names no node, since a prompt may be talking about references.
    """
    known = (r for r in find(text) if r.kind != "node" or visit.frame.holder_of(r.name))
    return edited(text, [(r.start, r.end, as_prose(resolve(visit, r), r.written)) for r in known])


def as_prose(value: Value, name: str) -> str:
    try:
        if b"\0" not in value.text.encode():
            return value.text
    except UnicodeEncodeError:
        pass
    raise Invalid(f"{name} is binary, not text", hint="encode it, or pass it as a file")


def evaluate(visit: Visit, written: object) -> Value:
    """A value as `with` allows it: a literal, a reference, a template or a `from` binding."""
    if isinstance(written, dict) and (origin := whole(str(written.get("from")))):
        holder = visit.frame.holder_of(origin.name)
        step = holder.steps.get(origin.name) if holder else None
        if step and step.state != "skipped":
            return resolve(visit, origin)
        if "if_skipped" not in written:
            raise Invalid(f"{origin.written}: the node was skipped", hint="add `if_skipped`")
        return Value.of(written["if_skipped"])
    if not isinstance(written, str):
        return Value.of(written)
    reference = whole(written)
    return resolve(visit, reference) if reference else Value(fill(visit, written))


def bind(visit: Visit, bindings: Mapping[str, Any]) -> dict[str, Value]:
    return {name: evaluate(visit, written) for name, written in bindings.items()}


def field_of(output: Output, names: tuple[str, ...]) -> Value:
    """With a schema, a field may be absent but must be declared. Without, it must be there."""
    if output.fields and names[0] not in output.fields:
        raise Invalid("the field is not declared", hint=f"use one of {', '.join(output.fields)}")
    lenient = output.fields is not None
    raw = Raw((find_json(read_whole(output)) or "").encode())
    for depth, name in enumerate(names):
        if depth and not bytes(raw).startswith((b"{", b"[")):
            # In `$a.output.name.yaml`, a plain value has no fields, so the rest is text.
            return Value(".".join([Value.of_json(raw).text, *names[depth:]]))
        try:
            members = msgspec.json.decode(raw, type=dict[str, Raw])
        except msgspec.DecodeError as error:
            raise Invalid(f"there is no JSON object to take {name!r} from") from error
        raw = members.get(name, Raw(b"null"))
        if lenient and bytes(raw) == b"null":
            return _EMPTY
        if name not in members:
            raise Invalid(f"the output has no field {name!r}")
    return Value.of_json(raw)


def _input(visit: Visit, name: str) -> Value:
    if name in visit.inputs:
        return visit.inputs[name]
    if name in (visit.frame.linked.workflow.inputs or {}):
        return _EMPTY
    raise Invalid("there is no such input", hint="declare it under `inputs`, or give it a value")


def _variable(visit: Visit, name: str) -> Value:
    value = variables_of(visit).get(name, "")
    if not value and name == "BASE_BRANCH":
        raise Invalid("no base branch is known", hint="set worktree.baseBranch in config.yaml")
    if not value and name == "PACK_DIR":
        raise Invalid("the workflow is not in a pack", hint="move it to workflows/PACK/NAME/")
    return Value(value)


def _previous(frame: Frame | None, reference: Reference) -> Value:
    holder = frame.holder_of(reference.name) if frame else None
    output = holder.previous.get(reference.name) if holder else None
    return _EMPTY if output is None else _part(output, reference)


def _output(frame: Frame, reference: Reference) -> Value:
    holder = frame.holder_of(reference.name)
    step = holder.steps.get(reference.name) if holder else None
    if step and step.state == "completed":
        return _part(step.result, reference)
    if step and step.state == "failed":
        raise Invalid("the node failed, so it has no output")
    if reference.fields:
        raise Invalid("the node did not run", hint="bind it with `from` and `if_skipped`")
    return _EMPTY


def _part(output: Output, reference: Reference) -> Value:
    if reference.fields:
        return field_of(output, reference.fields)
    return Value(read_whole(output), output.fields is not None)
