"""`archon completion`."""

import asyncclick as click
from asyncclick.shell_completion import get_completion_class

from cli.support.commands import command


@command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes commands in a shell.

    For bash, put `eval "$(archon completion bash)"` in ~/.bashrc.
    """
    completer = get_completion_class(shell)
    assert completer is not None
    print(completer(context.find_root().command, {}, "archon", "_ARCHON_COMPLETE").source())
