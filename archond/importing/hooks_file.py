"""The hooks file of adnanh/webhook, as its own parser understands it."""

import json
import re
from pathlib import Path
from typing import Any

import msgspec

from archond.config.files import read_text
from archond.config.yaml import parse_yaml
from archond.errors import ConfigError
from archond.model.base import Record
from archond.model.pointer import FIELD, HEADER, QUERY, pointer_step

# The one use of `-template` that has an equal here: naming where a secret is kept.
_LOOKUP = re.compile(r'\{\{-?\s*(getenv|cat)\s+"([^"\\]+)"\s*(?:\|\s*js\s*)?-?\}\}')
_LOOKED_UP = re.compile(r"=template=(getenv|cat)=([0-9a-f]+)=")
_SURROGATE_PAIR = re.compile(r"\\\\|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}")
"""Or an escaped backslash, so that what follows one is not taken for an escape."""


class _Part(Record, frozen=True, rename="kebab", forbid_unknown_fields=True):
    """An unknown key is refused: it might be a rule of some later version."""


class Argument(_Part, frozen=True):
    source: str = ""
    name: str = ""
    envname: str = ""
    base64decode: bool = False

    def reference(self) -> str | None:
        """This argument as `match` and `inputs` would name it, or None if they can't."""
        match self.source:
            case "header":
                return HEADER + self.name
            case "url" | "query" if self.name:
                return QUERY + self.name
            case "payload":
                # Only a delivery shows whether a dot is within a key, or `root` means an array.
                is_plain = "." not in self.name and self.name != "root"
                return pointer_step(self.name) if is_plain else FIELD + self.name
            case "entire-payload" | "raw-request-body":
                return ""
        return None

    def __str__(self) -> str:
        return f"{self.source} {self.name!r}" if self.name else self.source


class Test(_Part, frozen=True):
    type: str = ""
    parameter: Argument = Argument()
    value: str = ""
    regex: str = ""
    secret: str = ""
    ip_range: str = ""


class HookRule(_Part, frozen=True):
    """Only the first of these that is set counts."""

    all_of: "list[HookRule] | None" = msgspec.field(default=None, name="and")
    any_of: "list[HookRule] | None" = msgspec.field(default=None, name="or")
    negated: "HookRule | None" = msgspec.field(default=None, name="not")
    test: Test | None = msgspec.field(default=None, name="match")


class HookDefinition(_Part, frozen=True):
    id: str
    execute_command: str
    command_working_directory: str = ""
    pass_arguments_to_command: list[Argument] = []
    pass_environment_to_command: list[Argument] = []
    pass_file_to_command: list[Argument] = []
    parse_parameters_as_json: list[Argument] = []
    trigger_rule: HookRule | None = None
    http_methods: list[str] = []
    # These have no equal, and are only reported.
    incoming_payload_content_type: Any = None
    include_command_output_in_response: Any = None
    include_command_output_in_response_on_error: Any = None
    response_headers: Any = None
    response_message: Any = None
    success_http_response_code: Any = None
    trigger_rule_mismatch_http_response_code: Any = None
    trigger_signature_soft_failures: Any = None

    @property
    def methods(self) -> set[str]:
        """Empty means all."""
        return {method.strip().upper() for method in self.http_methods}

    @property
    def passed(self) -> list[Argument]:
        to_files = self.pass_file_to_command
        return [*self.pass_arguments_to_command, *self.pass_environment_to_command, *to_files]


def read_hooks(path: Path) -> list[Any]:
    """Each hook as plain data, so that one bad hook does not keep the others out."""
    text = _LOOKUP.sub(lambda use: f"=template={use[1]}={use[2].encode().hex()}=", read_text(path))
    if text.lstrip().startswith("["):
        text = _SURROGATE_PAIR.sub(_as_yaml_escape, text)
    hooks = parse_yaml(text, where=str(path))
    if not isinstance(hooks, list):
        raise ConfigError(f"{path} is not a list of hooks")
    return [_as_go_reads(hook) for hook in hooks]


def looked_up(text: str) -> dict[str, str] | None:
    """The `credential` that stands for `{{ getenv "NAME" }}` or `{{ cat "PATH" }}`."""
    if (use := _LOOKED_UP.fullmatch(text)) is None:
        return None
    where = bytes.fromhex(use[2]).decode()
    return {"type": "env", "name": where} if use[1] == "getenv" else {"type": "file", "path": where}


def has_template(text: str) -> bool:
    return "{{" in text or bool(_LOOKED_UP.search(text))


def _as_yaml_escape(escape: re.Match[str]) -> str:
    """JSON writes an emoji as two halves, which libyaml refuses."""
    character = json.loads(f'"{escape[0]}"')
    return rf"\U{ord(character):08X}"


def _as_go_reads(data: Any, key: str = "") -> Any:
    """Keys match in any letter case, a null is as if absent, and YAML's scalars become text."""
    match data:
        case dict():
            lowered = {name.lower(): value for name, value in data.items()}
            if len(lowered) < len(data):
                raise ConfigError(f"Two of the keys {', '.join(data)} differ only in letter case")
            return {k: _as_go_reads(value, k) for k, value in lowered.items() if value is not None}
        case list():
            return [_as_go_reads(item) for item in data]
        case bool() | int() if key in ("id", "name", "secret", "value"):
            return str(data).lower()
    return data
