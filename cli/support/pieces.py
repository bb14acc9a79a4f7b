"""Showing what runs print: their text on standard output, and remarks on standard error."""

import gc
import sys
from collections.abc import AsyncGenerator

from archond.coroutines import without_loop
from archond.operations.runs.printing import Piece
from archond.system.owners import daemon_of
from cli.support.calls import home
from cli.support.invocation import flags
from cli.support.output import note, print_json, with_local_times

_WAITS_BEFORE_DOUBT = 15
"""About three seconds."""


def show(pieces: AsyncGenerator[Piece, None]) -> Piece | None:
    """Gives the last of them."""

    async def each() -> Piece | None:
        last, waits = None, 0
        async for last in pieces:
            if last.text:
                _print(last)
            elif (waits := waits + 1) == _WAITS_BEFORE_DOUBT and daemon_of(home()) is None:
                note("-- no daemon runs, so what waits may not go on by itself")
        return last

    gc.enable()
    try:
        return without_loop(each())
    except KeyboardInterrupt:
        note("\n-- stopped following; nothing was cancelled")
        sys.exit(130)


def _print(piece: Piece) -> None:
    if flags.json:
        print_json(piece, indent=0)
    elif piece.is_remark:
        is_bad = piece.outcome not in (None, "completed")
        note(f"-- {with_local_times(piece.text)}", even_if_quiet=is_bad)
    else:
        sys.stdout.write(piece.text)
        sys.stdout.flush()
