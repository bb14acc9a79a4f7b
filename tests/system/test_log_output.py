import json
import logging
import os

import pytest

from archond.log import log, log_to
from archond.system import log_output
from archond.system.log_output import QueuedOutput, RotatedOutput


@pytest.fixture
def own_logging(monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    yield
    log.setLevel(logging.NOTSET)


@pytest.mark.parametrize("blocking", [True, False])
def test_each_line_that_nobody_reads_is_kept_or_counted(own_logging, monkeypatch, blocking):
    monkeypatch.setattr(log_output, "MAX_QUEUED_CHARACTERS", 10_000)
    reading, writing = os.pipe()
    os.set_blocking(writing, blocking)
    log_to(output := QueuedOutput(writing), logging.INFO)
    for number in range(2000):
        log.info("line", number=number, padding="x" * 200)
    output.drain(0.01)

    kept, dropped = [], 0
    with os.fdopen(reading) as reader:
        while len(kept) + dropped < 2000:
            event = json.loads(reader.readline())
            if event["event"] == "log_lines_dropped":
                dropped += event["lines"]
            else:
                kept.append(event["number"])
    assert (len(kept) + dropped, kept[0], kept) == (2000, 0, sorted(kept))
    assert dropped > 1000

    log.info("the reader has gone")
    output.drain(60)
    os.close(writing)


def test_a_loss_is_reported_though_the_queue_is_full_again(own_logging):
    reading, writing = os.pipe()
    log_to(output := QueuedOutput(writing), logging.INFO)
    filling = "x" * 2 * log_output.MAX_QUEUED_CHARACTERS + "\n"  # More than a pipe holds, too.
    with os.fdopen(reading) as reader:
        output.write(filling)
        reader.read(1)  # So the writer has emptied the queue, and waits for the pipe.
        output.write(filling)
        output.write("lost\n" * 7)
        reader.readline()
        reader.read(1)
        output.write(filling)
        reader.readline()
        reader.readline()
        assert json.loads(reader.readline())["lines"] == 7
    output.drain(60)
    os.close(writing)


def test_a_rotated_log_keeps_its_newest_lines_whole_and_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(log_output, "ROTATE_AT_BYTES", 30)
    path = tmp_path / "daemon.log"
    with path.open("a") as out, path.open("ab", buffering=0) as error:
        output = RotatedOutput(path, [out.fileno(), error.fileno()])
        for number in range(95):
            output.write(f"{number:02}\n")
        error.write(b"95\n")
    files = sorted(tmp_path.iterdir(), reverse=True)
    assert [file.name for file in files] == [f"daemon.log{end}" for end in (".3", ".2", ".1", "")]
    assert "".join(file.read_text() for file in files).split() == [str(n) for n in range(60, 96)]
