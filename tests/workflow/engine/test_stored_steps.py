"""Runs go on exactly from steps whose memos are in the flat form of journal schema 5.

Each file in `stored_steps` was written by the engine of commit 95ff32c, as it took one run through
a list of moves. It has what was stored at each stop. Here today's engine starts from each stop,
makes the next move, and must arrive where that engine did.
"""

import json
import re
from operator import attrgetter
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from archond import clock
from archond.journal import memos
from archond.model.pause import Answer
from archond.model.run import Ending
from archond.model.step import Step
from tests.support.engine import TrialRun

STORED = {
    path.stem: json.loads(path.read_text())
    for path in sorted(Path(__file__).with_name("stored_steps").glob("*.json"))
}


class RestoredRun(TrialRun):
    def restore(self, stored, first_root):
        self.run = replace(self.run, id=stored["id"])
        self.ending = msgspec.json.decode(stored["ending"], type=Ending)
        self.pause = self.ending.pause
        for row in stored["steps"]:
            memo = row["memo"].replace(f'"{first_root}', f'"{self.run.plan.output_root}')
            self.steps[row["path"]] = Step(**row | {"memo": memos.decode(row["kind"], memo)})
        for key, child in stored["children"].items():
            run = RestoredRun(self.home, self.run.plan, self.snapshot, parent_id=self.run.id)
            self.children[key] = run.restore(child, first_root)
        return self

    async def run_child(self, key, child_id, plan):
        if child := self.children.get(key):
            child.run = replace(child.run, plan=plan)
        return await super().run_child(key, child_id, plan)


def make_move(shop, run, move):
    match move:
        case ["answer", choice, text]:
            asker = next((child for child in run.children.values() if child.pause), run)
            asker.reply(*filter(None, [choice]), text=text)
        case ["shutdown", choice]:
            run.reply(choice)
            run.stopping.set()
        case ["signal", payload]:
            signal = Answer(clock.now(), "api", payload=msgspec.Raw(payload.encode()))
            run.pause = run.pause.signalled("built", signal, None, None)
        case ["fix"]:
            shop.write("fixed", "")


def outcome(run):
    """All that is stored of a run, without what differs each time: ids, times and folders."""
    compared = attrgetter(
        *("state", "output", "error", "cost_usd", "memo.generation", "memo.session"),
        *("memo.counts_as", "memo.fields", "memo.skip_reason", "memo.run_again"),
    )
    steps = {path: compared(step) for path, step in run.steps.items()}
    unknown_then = {"leads_to": [], "loop": None}
    pause = run.pause and replace(run.pause, id="", since="", resume_at=None, **unknown_then)
    children = {key: outcome(child) for key, child in sorted(run.children.items())}
    text = msgspec.json.encode([replace(run.ending, pause=pause), steps]).decode()
    varying = r'/[\w/.-]+\.out|waited_ms\\":\d+|run [0-9a-f-]{36}|until [\dT:.Z-]+'
    text = text.replace("code 1: louder", "code 1")  # An error now ends with what stdout had, too.
    return json.loads(re.sub(varying, "", text)), children


@pytest.mark.parametrize(
    ("name", "stop"), [(name, at) for name in STORED for at in range(len(STORED[name]["moves"]))]
)
async def test_a_run_goes_on_as_it_would_have(shop, turns, name, stop):
    stored = STORED[name]
    before, after = stored["stops"][stop : stop + 2]
    shop.write(".archon/commands/say.md", "four")
    for workflow, nodes in stored["workflows"].items():
        shop.workflow(nodes, workflow)
    plan, snapshot = shop.prepare()
    for folder, files in (shop.project, before["project"]), (plan.output_root, before["files"]):
        for path, content in files.items():
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_text(content, "latin-1")
    run, expected = (
        RestoredRun(shop.home, plan, snapshot).restore(each["run"], stored["output_root"])
        for each in (before, after)
    )

    make_move(shop, run, stored["moves"][stop])
    await run.go()

    assert outcome(run) == outcome(expected)
    for path, content in after["project"].items():  # What ran, and what each agent was asked.
        lines = (shop.project / path).read_text("latin-1").splitlines()
        assert sorted(lines) == sorted(content.splitlines())


def test_a_converted_memo_is_read_back_unchanged():
    rows = [row for each in STORED.values() for s in each["stops"] for row in s["run"]["steps"]]
    assert len({row["kind"] for row in rows}) == 10  # All but `script`, whose memo is bash's.
    for row in rows:
        memo = memos.decode(row["kind"], row["memo"])
        assert memos.decode(row["kind"], msgspec.json.encode(memo).decode()) == memo
