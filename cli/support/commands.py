"""Our kinds of command and group: global options, lazy members, and how a failure is reported.

Commands are plain functions, so asyncclick's coroutines never suspend (see `archond.coroutines`).
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import asyncclick as click

from archond.errors import ArchonError, Invalid
from archond.lazy import load
from cli.support.invocation import flags

C = TypeVar("C", bound=click.Command)

click.UsageError.exit_code = 1  # As Archon: 1 for any error, and 3 for a wait that timed out.


def global_options(target: C) -> C:
    """Add the options that may stand before or after any command's name."""

    def keep(_context: click.Context, option: click.Parameter, value: Any) -> None:
        if value:
            setattr(flags, str(option.name), value)

    folder = click.Path(exists=True, file_okay=False, path_type=Path)
    for names, settings in (
        (["--cwd"], {"type": folder, "help": "Work in this folder."}),
        (["--json"], {"is_flag": True, "help": "Print JSON."}),
        (["--quiet", "-q"], {"is_flag": True, "help": "Print less."}),
        (["--verbose", "-v"], {"is_flag": True, "help": "Print more."}),
    ):
        target.params.append(click.Option(names, expose_value=False, callback=keep, **settings))  # type: ignore[arg-type]
    return target


class CliCommand(click.Command):
    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        global_options(self)
        names = [name for each in self.params for name in (*each.opts, *each.secondary_opts)]
        if twice := {name for name in names if names.count(name) > 1}:
            # click would only warn, and then give both options the same value.
            raise TypeError(f"The command {self.name} has {', '.join(sorted(twice))} twice")

    async def invoke(self, ctx: click.Context) -> Any:
        try:
            return await super().invoke(ctx)
        except UnicodeEncodeError as error:
            failure: ArchonError = Invalid(f"An argument is not valid UTF-8: {error.object!a}")
        except ArchonError as error:
            failure = error
        except BrokenPipeError:
            sys.exit(1)
        except OSError as error:
            failure = ArchonError(str(error))
        from cli.support.output import print_failure  # `--help` does without msgspec.

        print_failure(failure, action=self.name, run_id=ctx.params.get("run_id"))
        sys.exit(1)


def command(name: str | None = None, **settings: Any) -> Callable[[Callable[..., Any]], CliCommand]:
    return click.command(name, cls=CliCommand, **settings)


class Group(click.Group):
    """Commands that are imported only when one is called (see `archond.lazy`).

    A member may come with its summary, so that `--help` need not import it either.
    """

    command_class = CliCommand

    def __init__(
        self, name: str, summary: str, /, **members: click.Command | tuple[click.Command, str]
    ) -> None:
        super().__init__(
            name, help=summary, context_settings={"help_option_names": ["-h", "--help"]}
        )
        self._members = {name.replace("_", "-"): member for name, member in members.items()}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self._members, *self.commands]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        member = self._members.get(cmd_name) or self.commands.get(cmd_name)
        return load(member[0] if isinstance(member, tuple) else member)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        def summary(name: str) -> str:
            if isinstance(member := self._members.get(name), tuple):
                return member[1]
            found = self.get_command(ctx, name)
            return "" if found is None or found.hidden else found.get_short_help_str(120)

        rows = [(name, text) for name in self.list_commands(ctx) if (text := summary(name))]
        with formatter.section("Commands"):
            formatter.write_dl(rows)
