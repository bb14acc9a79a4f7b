"""The parts of a run's log that its page fetches, and the whole of it as a file."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from markupsafe import Markup
from quart import Blueprint, Response, request

from actors.listeners.console.colours import Painter
from actors.listeners.console.downloads import TEXT, file_response
from actors.listeners.console.exchange import context, from_query, runtime
from actors.listeners.console.rendering import render
from archond.model.log_row import Row
from archond.model.log_wording import words_of
from archond.operations.runs.files import run_of_this_home
from archond.operations.runs.log_excerpts import ReadExcerpt, plain_text, read_excerpt

routes = Blueprint("logs_pages", __name__)

_LINES_IN_A_BLOCK = 100
"""A browser skips the blocks that are out of view, but paints all of one that is partly in it."""


@routes.get("/runs/<run_id>/log")
async def log(run_id: str) -> Response:
    asked = from_query(ReadExcerpt, {"id": run_id})
    excerpt = await read_excerpt(context(), asked)
    painted = _painted(excerpt.rows, asked.find or request.args.get("mark"))
    page = partial(render, "log", asked=asked, excerpt=excerpt, painted=painted)
    return await runtime().offload(page)


@routes.get("/runs/<run_id>/log.txt")
async def download(run_id: str) -> Response:
    run, step = await run_of_this_home(context(), run_id), request.args.get("step") or None
    parts = (run.plan.workflow_name[:80], run.started_at[:10], run.id[:8], (step or "")[:80])
    name = re.sub(r"\W+", "-", " ".join(parts)).strip("-")
    return file_response(plain_text(run, step), f"{name}.log", TEXT, shown=False)


def _painted(rows: list[Row], word: str | None) -> Iterator[tuple[Row, list[Markup]]]:
    painters: dict[object, Painter] = defaultdict(partial(Painter, word))
    for row in rows:
        lines = words_of(row, briefly=True).split("\n")
        painter = Painter(word) if row.is_event else painters[row.step, row.type]
        blocks = (
            lines[at : at + _LINES_IN_A_BLOCK] for at in range(0, len(lines), _LINES_IN_A_BLOCK)
        )
        yield row, [painter.paint("\n".join(block) + "\n") for block in blocks]
