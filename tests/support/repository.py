"""A scratch home beside a real git repository, for what lies below the engine."""

import json
import subprocess
from pathlib import Path

import msgspec

from archond import clock
from archond.config.environment import step_environment
from archond.config.home import Home
from archond.model.base import new_id
from archond.model.plan import Plan
from archond.model.run import Run
from archond.workflow.agents.driver import take_turn
from archond.workflow.agents.turn import Turn
from archond.workflow.language.agent_options import AgentOptions
from archond.workflow.workspace.placement import decide_placement
from archond.workflow.workspace.worktrees import check_folder, open_worktree
from tests.support.keeper import some_processes


def git(folder, *args):
    done = subprocess.run(["git", "-C", folder, *args], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def commit(folder, name, text="x\n"):
    write(Path(folder, name), text)
    git(folder, "add", name)
    git(folder, "commit", "-qm", f"Write {name}")


def repository(folder):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "-qb", "main")
    git(folder, "config", "user.name", "Test")
    git(folder, "config", "user.email", "test@example.invalid")
    commit(folder, "README")
    return folder


class Repository:
    def __init__(self, root):
        self.root = root.resolve()
        self.home = Home(self.root / "archon")
        self.home.create()
        self.project = repository(self.root / "project")
        self.reports = []

    def configure(self, **settings):
        write(self.home.settings, json.dumps(settings))

    def configure_repository(self, **settings):
        write(self.project / ".archon/config.yaml", json.dumps(settings))

    def plan(self, isolation=None, *, cwd=None, enabled=None, mutates=True, **rest):
        placement = decide_placement(
            self.home,
            isolation,
            cwd=str(cwd or self.project),
            workflow_name="Fix it",
            run_id=new_id(),
            worktree_enabled=enabled,
            mutates_checkout=mutates,
        )
        return Plan("Fix it", "digest", **msgspec.structs.asdict(placement), **rest)

    async def open(self, plan):
        async with some_processes() as processes:
            check_folder(plan)
            await open_worktree(self.home, plan, processes)
        return Path(plan.working_path)

    async def start(self, isolation=None, **rest):
        plan, now = self.plan(isolation, **rest), clock.now()
        await self.open(plan)
        return Run(
            id=new_id(),
            status="running",
            user_id="alice",
            plan=plan,
            home=self.home.id,
            resource="r",
            started_at=now,
            last_activity_at=now,
        )

    async def turn(self, run, prompt, *, schema=None, session=None, max_cost_usd=None, **keys):
        turn = Turn(prompt, msgspec.convert(keys, AgentOptions), schema, session, max_cost_usd)
        env = step_environment(self.home, run.plan, run.user_id)
        async with some_processes(run.id) as processes:
            return await take_turn(
                turn,
                home=self.home,
                run=run,
                env=env | {"ARTIFACTS_DIR": run.artifacts_path},
                inherited=env,
                processes=processes,
                attempt=new_id(),
                step="agent",
                say=lambda *row: self.reports.append(row),
            )
