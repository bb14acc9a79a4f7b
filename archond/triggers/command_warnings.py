"""What is doubtful in a binding's `run` and `finally`, said long before their first night."""

import re
import shutil
import subprocess
from collections.abc import Collection, Iterator
from contextlib import suppress

from archond.config.home import Home
from archond.config.masked_values import secrets_among
from archond.config.secrets import withheld_names
from archond.config.variables import read_env_file
from archond.errors import ConfigError
from archond.model.masking.forms import LONG_ENOUGH
from archond.workflow.language.bash.template import Template, parse
from archond.workflow.language.inputs import variable_for

_BARE_INPUT = re.compile(r"\$(INPUTS_\w+)|\$\{(INPUTS_\w+)\}")
"""Not `${INPUTS_X-default}` and its kin, which expect that there may be none."""
_GIVE_IT = "give it with --input or --map, or with --each for a watched file's path"


def doubts_about(
    home: Home, command: str, inputs: Collection[str] | None, *, runs_values: bool = False
) -> Iterator[tuple[str, str]]:
    """Each problem with its fix. Blocks."""
    if "\0" in command:
        yield "it holds a NUL byte, which bash can't", "remove it"
        return
    template = parse(command, True)
    if error := _syntax_error(template.code):
        yield f"bash can't read it: {error}", "correct the command"
        return
    if inputs is not None:
        yield from _unfilled(command, template, inputs)
    for demand in [] if runs_values else template.limits():
        yield demand.problem(template.name_of(demand.variable)), demand.hint
    with suppress(ConfigError):  # A broken file is reported by itself.
        for name, value in secrets_among(read_env_file(home.dotenv), withheld_names(home)):
            if len(value) >= LONG_ENOUGH and value in command.encode():
                yield (
                    f"it holds the value of {name}, which is then stored with every run",
                    f"write ${name}, and keep your own shell from filling it in with single quotes",
                )


def _unfilled(
    command: str, template: Template, inputs: Collection[str]
) -> Iterator[tuple[str, str]]:
    references = (each.reference for each in template.expansions)
    for written in dict.fromkeys(each.written for each in references if each.name not in inputs):
        yield f"nothing gives {written} a value, so it fails", _GIVE_IT
    variables = {variable_for(name) for name in inputs}
    for name in dict.fromkeys(bare or braced for bare, braced in _BARE_INPUT.findall(command)):
        if name not in variables and f"{name}=" not in command:
            yield f"nothing gives ${name} a value, so it is empty", _GIVE_IT


def _syntax_error(code: str) -> str | None:
    """Bash only reads it. The command may switch `extglob` on, so that is taken as given."""
    if not shutil.which("bash"):
        return None  # The daemon has a PATH of its own, which `doctor` checks.
    argv = ["bash", "-n", "-O", "extglob"]
    checked = subprocess.run(argv, input=code, capture_output=True, text=True, check=False)
    return checked.stderr.partition("\n")[0].removeprefix("bash: ") if checked.returncode else None
