"""However a log is read, in parts from either end or while it grows, it shows the same lines."""

import random
from types import SimpleNamespace

import pytest

from actors.listeners.console.colours import Painter
from archond.keeper.log_file import LogFile
from archond.model.log_row import Row
from archond.operations.runs import log_excerpts
from archond.operations.runs.log_excerpts import ReadExcerpt
from archond.workflow.engine.screen import as_drawn


@pytest.mark.parametrize(
    ("printed", "drawn"),
    [
        ("one\r\ntwo\r\n", "one\ntwo\n"),
        ("10%\r50%\r100%\r\n", "100%\n"),
        ("10%\r50%\r", "50%"),
        ("wait\x1b[2K\x1b[1Gdone\x1b[?25h\n", "done\n"),
        ("\x1b[31mred\rstill\x1b[0m\n", "\x1b[31mstill\x1b[0m\n"),
        ("ok |\b/\b-\bdone\n\b", "ok done\n"),
        ("\x1b]8;;https://a.example\x1b\\link\x1b]8;;\x07\x1b(B\n", "link\n"),
        ("\x1b[" + "9" * 5000 + "mlong\n", "long\n"),
    ],
    ids=lambda text: repr(text[:20]),
)
def test_only_colours_and_the_last_state_of_a_line_are_left(printed, drawn):
    assert as_drawn(printed) == drawn


def test_colours_last_until_they_are_reset_and_text_stays_text():
    painter = Painter("<B")
    assert painter.paint("\x1b[1;38;2;250;0;0m<b>") == (
        '<i class="bold ink ink1"><mark>&lt;b</mark>&gt;</i>'
    )
    assert painter.paint("a\x1b[m\u202e\x1b") == '<i class="bold ink ink1">a</i>\\u202e\\x1b'


def printing(chance):
    """Rows as the keeper writes them, each with the lines that it completes."""
    for number in range(chance.randint(1, 150)):
        step, line = chance.choice(["a", "a[1]", "ab"]), f"line {number}"
        starts = chance.choice(
            [[], [], ["li"], ["\r1%", "\r2%", "\r3%", "\rli"], ["1%\r", "2%\rli"]]
        )
        for text in (*starts, f"{line[2:] if starts else line}\n"):
            yield Row("stdout", "run", "2027-01-02T00:00:00.000Z", step, content=text), (step, line)


@pytest.mark.parametrize("seed", range(12))
def test_each_way_of_reading_gives_each_line_once(tmp_path, monkeypatch, seed):
    chance, file = random.Random(seed), LogFile(tmp_path / "log")
    monkeypatch.setattr(log_excerpts, "PART_SIZE", chance.choice([300, 2000, 10**6]))
    monkeypatch.setattr(log_excerpts, "LINES_FOUND_AT_ONCE", 3)
    run, step = (
        SimpleNamespace(transcript_path=file.path, status="running"),
        chance.choice([None, "a"]),
    )

    def read(**place):
        return log_excerpts._read(run, ReadExcerpt("run", step, **place))

    def texts(rows):
        return [row.content.removesuffix("\n") for row in rows]

    wanted, followed, last = {}, [], read()

    def follow():
        nonlocal last
        while True:
            del followed[len(followed) - last.ends_unfinished :]
            last = read(after=last.next)
            followed.extend(texts(last.rows))
            if not last.more:
                return

    for row, (of_step, line) in printing(chance):
        file.add(row)
        wanted |= {line: None} if step is None or of_step != "ab" else {}
        if chance.random() < 0.4:
            follow()
    file.close()
    follow()
    assert followed == list(wanted)

    backwards = texts((part := read()).rows)
    while part.start:
        backwards[:0] = texts((part := read(before=part.start)).rows)
    assert backwards == list(wanted)

    found = texts((part := read(find="LINE 1")).rows)
    while part.more:
        found += texts((part := read(find="LINE 1", after=part.next)).rows)
    assert found == [line for line in wanted if "line 1" in line]
