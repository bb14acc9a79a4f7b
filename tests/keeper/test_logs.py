"""A log keeps its start and its end, in whole lines, and can be followed past its limit."""

import errno
import json
import os
import random
from contextlib import closing

import pytest

from archond import clock
from archond.keeper import logs
from archond.keeper.last_words import LastWords
from archond.keeper.logs import RunLog
from archond.keeper.loop import EventLoop
from archond.model.log_row import Row
from archond.model.masking.masker import NO_SECRETS, Masker
from archond.workflow.engine.transcript import last_printed, read_rows

KEPT = 2000
MASKER = Masker((("TOKEN", b"0123-secret-4567"),))


class Trial:
    def __init__(self, path, loop):
        self.path, self.loop = path, loop
        self.open()

    def open(self):
        self.log = RunLog(self.loop, bytes(self.path), "run")

    def print(self, data, step="a"):
        self.log.printed("stdout", step, data)

    def end(self, step="a"):
        self.log.add(Row("node_complete", "run", clock.now(), step))

    def rows(self, offset=0):
        page = read_rows(self.path, offset)
        assert not page.more
        return page.rows

    def text(self, step="a"):
        return "".join(row.content or "" for row in self.rows() if row.step == step)


@pytest.fixture
def trial(tmp_path, monkeypatch):
    """Each turn of its loop is a moment later."""
    monkeypatch.setattr(logs, "KEPT_BYTES", KEPT)
    monkeypatch.setattr(logs, "WAIT_SECONDS", 0)
    monkeypatch.setattr(logs, "FLOOD_SECONDS", 0)
    monkeypatch.setattr(logs, "LINE_WAIT_SECONDS", 1000)
    with closing(EventLoop(is_shared=False)) as loop:
        yield (trial := Trial(tmp_path / "run.jsonl", loop))
        trial.log.close()


def check_start_and_end(rows, whole):
    """All that is kept is in its place, and the gaps account for the rest to the byte."""
    at = 0
    for row in rows:
        if row.omitted:
            assert row.content == f"[{row.omitted:,} bytes omitted]"
            at += row.omitted
        elif row.content:
            assert whole.startswith(row.content, at) and row.content.endswith("\n")
            assert at == 0 or whole[at - 1] == "\n"
            at += len(row.content)
    assert at == len(whole)
    gaps = [n for n, row in enumerate(rows) if row.omitted]
    for part in (rows[: gaps[0]], rows[gaps[-1] + 1 :]):
        assert sum(len(row.content or "") for row in part) >= KEPT - 20


@pytest.mark.parametrize("seed", range(12))
def test_each_step_keeps_its_start_and_end_and_a_follower_misses_nothing(trial, seed):
    chance, floods = random.Random(seed), seed % 2
    whole = {step: "".join(f"{step} {n}\n" for n in range(5000)) for step in "ab"}
    left, followed, offset = dict(whole), [], 0
    while left:
        for _ in range(chance.choice([1, 100]) if floods and followed else 1):
            if left:
                step, size = chance.choice(list(left)), chance.randint(1, 300)
                trial.print(left[step][:size].encode(), step)
                left[step] = left[step][size:]
                if not left[step]:
                    del left[step]
                    trial.end(step)
        trial.loop.turn()
        rows, offset, _ = read_rows(trial.path, offset)
        followed += rows
    for step in "ab":
        check_start_and_end([row for row in trial.rows() if row.step == step], whole[step])
        assert len(trial.text(step)) < 8 * KEPT
        if not floods:
            assert "".join(r.content or "" for r in followed if r.step == step) == whole[step]


def test_the_limit_counts_the_step_s_bytes_and_not_the_rows(trial):
    for _ in range(KEPT):
        trial.print(b"x\n")
        trial.loop.turn()
    trial.end()
    assert trial.text() == "x\n" * KEPT


def test_a_reopened_log_goes_on_after_the_offsets_that_readers_have(trial):
    for _ in range(100):
        trial.print(b"x" * 499 + b"\n")
        trial.loop.turn()
    trial.log.close()
    offset = read_rows(trial.path).next
    assert offset > trial.path.stat().st_size
    trial.open()
    trial.log.say("note", "b", "again")
    assert [row.content for row in trial.rows(offset)] == ["again"]


def test_a_log_of_the_last_release_is_read_and_added_to(trial):
    trial.log.close()
    old = {"type": "stdout", "workflow_id": "run", "ts": clock.now(), "step": "old"}
    lines = [json.dumps(old | {"content": f"{n}\n"}) + "\n" for n in range(3)]
    trial.path.write_text("".join(lines) + '{"torn')
    trial.open()
    for _ in range(30):
        trial.print(b"x" * 499 + b"\n")
        trial.loop.turn()
    assert trial.text("old") == "0\n1\n2\n" and "omitted" in trial.text()
    assert trial.rows(len(lines[0]))[0].content == "1\n"
    assert last_printed(trial.path, 5) == "xxxxx"


def test_an_unfinished_line_waits_and_then_shows_in_whole_characters(trial, monkeypatch):
    trial.print("one\nName: é".encode()[:-1])
    trial.loop.turn()
    assert trial.text() == "one\n"
    monkeypatch.setattr(logs, "LINE_WAIT_SECONDS", 0)
    trial.loop.turn()
    assert trial.text() == "one\nName: "
    trial.print("é".encode()[1:])
    trial.end()
    assert trial.text() == "one\nName: é"


def test_a_secret_is_masked_across_reads_moments_and_gaps(trial, monkeypatch):
    monkeypatch.setattr(logs, "LINE_WAIT_SECONDS", 0)
    trial.log.masker = MASKER
    for byte in b"is 0123-secret-4567\n":
        trial.print(bytes([byte]))
        trial.loop.turn()
    assert trial.text() == "is ${TOKEN}\n"
    trial.print(b"x" * KEPT + b"\n")
    trial.loop.turn()
    trial.print(b"x" * KEPT + b"0123-se")
    trial.print(b"cret-4567" + b"y" * KEPT)
    trial.end()
    assert "omitted]${TOKEN}yyy" in trial.text()


def test_a_full_disk_costs_rows_and_the_log_says_how_many(trial, monkeypatch):
    def half(descriptor, data, write=os.write):
        if len(data) < 100:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(descriptor, data[:60])

    with monkeypatch.context() as full:
        full.setattr(os, "write", half)
        trial.log.say("note", "a", "lost")
        trial.log.say("note", "a", "lost too")
    trial.log.say("note", "a", "kept")
    problem = f"Can't write the log {trial.path}: No space left on device"
    assert [row.content for row in trial.rows()] == [f"[2 rows lost: {problem}]", "kept"]


@pytest.mark.parametrize("order", [["stdout", "stderr"], ["stderr", "stdout"]])
def test_a_stream_s_last_line_is_not_buried_under_the_other_s(order):
    words = LastWords(NO_SECRETS)
    printed = {"stdout": b"NAS is not mounted\n", "stderr": b"a warning\n" * 300 + b"gave up\n"}
    for stream in order:
        words.add(stream, printed[stream])
    assert sorted(words.text().split("\n")[-2:]) == ["NAS is not mounted", "gave up"]


def test_last_words_never_begin_inside_a_secret():
    for length in range(1480, 1505):
        words = LastWords(MASKER)
        words.add("stderr", b"x" * 50 + b"0123-secret-4567" + b"y" * length)
        assert words.text().strip("xy") in ("${TOKEN}", "")
