"""What a run has printed, as plain text, with remarks on how it is going."""

from collections.abc import AsyncGenerator, Iterator

from archond.errors import NotFound
from archond.journal import finally_commands, listing, requests, runs
from archond.journal.transaction import Transaction
from archond.model.base import View
from archond.model.log_row import Row
from archond.model.run import LIVE, Run
from archond.operations.base import Runtime
from archond.text import gist, printable
from archond.workflow.engine.transcript import PRINTED, read_rows

FOLLOW_SECONDS = 0.2
_COMMAND_STEP = "run"
_REMARK_LENGTH = 200
_ENDING_ROWS = ("workflow_complete", "workflow_error", "workflow_cancel")


class Piece(View, frozen=True, omit_defaults=True):
    run_id: str
    text: str
    """Nothing in it is for a terminal to obey. A remark is one line, without its end."""
    is_remark: bool = False
    step: str | None = None
    outcome: str | None = None
    """On the last remark of a run or a request: its status."""


def remark(run_id: str, text: str, outcome: str | None = None) -> Piece:
    line = printable(" ".join(text.split()))
    return Piece(run_id, line, is_remark=True, outcome=outcome)


async def printed_by(
    runtime: Runtime, run_id: str, *, step: str | None = None, follow: bool = False
) -> AsyncGenerator[Piece, None]:
    """With that of its child runs. `follow` goes on through pauses, retries and `finally`.

    An empty piece says that it still waits.
    """

    def look(tx: Transaction) -> tuple[list[Run], bool, str | None]:
        family = _family(tx, run_id, step)
        if not family[0].controls.finally_:
            return family, False, None
        owed, request = finally_commands.of_request(tx, run_id), requests.find(tx, run_id)
        return family, owed is not None, None if owed or not request else request.finally_error

    readers: dict[str, _Reader] = {}
    standing, last = None, Piece(run_id, "")
    while True:
        # The status is read first: if it is final, the logs that are read next are whole.
        family, owes_finally, finally_error = await runtime.read(look)
        run = family[0]
        if not readers:
            about = f" for {run.item}" if run.item else ""
            yield remark(run.id, f"run {run.id} started at {run.started_at}{about}")
        is_here = run.home == runtime.home.id
        for member in family:
            reader = readers.setdefault(
                member.id, _Reader(member, None if member.parent_id else step)
            )
            more = is_here
            while more:
                pieces, more = await runtime.offload(reader.read)
                for piece in pieces:
                    for each in _after(last, piece, reader):
                        yield (last := each)
        is_last_look = not follow or not (run.status in LIVE or (owes_finally and is_here))
        now = _standing(run)
        if is_last_look or (run.status == "paused" and now != standing):
            gaps = [remark(run.id, text) for text in _gaps(run, readers[run.id], is_here)]
            if finally_error and is_last_look:
                gaps.append(remark(run.id, f"its `finally` failed: {gist(finally_error)}"))
            for piece in (*gaps, remark(run.id, now, run.status if is_last_look else None)):
                for each in _after(last, piece, readers[run.id]):
                    yield (last := each)
        if is_last_look:
            return
        standing = now
        yield Piece(run.id, "")
        await runtime.sleep(FOLLOW_SECONDS)


def check_step(tx: Transaction, run: Run, step: str) -> None:
    """A live run may still come to it."""
    paths = [each.path for each in listing.step_previews(tx, run.id, 0)]
    if run.status not in LIVE and not any(is_within(path, step) for path in paths):
        hint = f"its steps are {', '.join(paths[:20])}" if paths else None
        raise NotFound(f"The run {run.id} has no step {step!r}", hint=hint)


class _Reader:
    def __init__(self, run: Run, step: str | None) -> None:
        self.has_rows = self.has_ending = self._has_failed = False
        self._run, self._step, self._offset = run, step, 0

    def read(self) -> tuple[list[Piece], bool]:
        page = read_rows(self._run.transcript_path, self._offset)
        self._offset = page.next
        self.has_rows |= bool(page.rows)
        if events := [row for row in page.rows if row.type.startswith("workflow_")]:
            self.has_ending = events[-1].type in _ENDING_ROWS
        return [*filter(None, map(self._piece, page.rows))], page.more

    def heading(self, step: str) -> str | None:
        if self._run.parent_id:
            return f"step {self._run.parent_step}/{step}"
        return None if step in (_COMMAND_STEP, self._step) else f"step {step}"

    def _piece(self, row: Row) -> Piece | None:
        if self._step and row.step and not is_within(row.step, self._step):
            return None
        text = row.content or ""
        if row.type in PRINTED:
            # A progress bar redraws its line. Each state of it becomes a line of its own.
            lines = text.replace("\r\n", "\n").replace("\r", "\n")
            return Piece(self._run.id, printable(lines), step=row.step)
        if row.type == "workflow_resume" and self._has_failed:
            self._has_failed = False
            return remark(self._run.id, f"it failed, and was tried again at {row.ts}")
        self._has_failed |= row.type == "workflow_error"
        if row.is_event:
            return None
        return remark(self._run.id, text)


def _after(last: Piece, piece: Piece, reader: _Reader) -> Iterator[Piece]:
    """The piece, after a line's end and a heading where its speaker is not that of the last."""
    if piece.is_remark or (piece.run_id, piece.step) != (last.run_id, last.step):
        if last.text and not last.is_remark and not last.text.endswith("\n"):
            yield Piece(last.run_id, "\n", step=last.step)
        if piece.step and (heading := reader.heading(piece.step)):
            yield remark(piece.run_id, heading)
    yield piece


def _family(tx: Transaction, run_id: str, step: str | None) -> list[Run]:
    run = runs.get(tx, run_id)
    children = sorted(runs.children(tx, run), key=lambda child: child.started_at)
    wanted = (each for each in children if not step or is_within(each.parent_step or "", step))
    return [run, *(member for child in wanted for member in _family(tx, child.id, None))]


def is_within(path: str, step: str) -> bool:
    return path == step or path.startswith((f"{step}.", f"{step}[", f"{step}#"))


def _standing(run: Run) -> str:
    if pause := run.open_pause:
        how = f"; see `archon workflow attention {run.id}`" if pause.needs_person else ""
        return f"paused: {pause.message[:_REMARK_LENGTH] or pause.kind}{how}"
    if run.error and run.status not in LIVE:
        # The middle of a long error is output, which has just been shown.
        return f"{run.status}: {gist(run.error)}"
    return run.status


def _gaps(run: Run, reader: _Reader, is_here: bool) -> Iterator[str]:
    if not is_here:
        yield f"its log stays on {run.host or 'another host'}"
    elif run.status not in ("completed", "failed") or reader.has_ending:
        return
    elif reader.has_rows:
        yield "the log's end is missing, as after a full disk or a crash; see the daemon's own log"
    else:
        yield "its log is missing, as after a restore or a full disk"
