"""A shell stands in for a confined agent: whatever it is prompted with, it tries."""

from contextlib import asynccontextmanager
from pathlib import Path

import trio

from archond.workflow.agents.turn import AgentFailed
from tests.support.services import Service


class Greeter(Service):
    """A port of the machine's loopback that says who came."""

    def respond(self, path, headers, body):
        self.record("visit", path, headers)
        return 200, {}, body or b"hello"


def configure(repo, **agents):
    """The scratch folder is shown read-only, as any folder outside /tmp would be."""
    shell = {"command": ["bash"], "state": ["~/.shell"]}
    agents = {"readable": [str(repo.root)], **agents}
    repo.configure(defaultAssistant="shell", providers={"shell": shell}, agents=agents)


def attempts(**commands):
    """A script that prints the names of those that succeed, and the others' errors after `! `."""
    lines = (
        f"{{ said=$( ({command}) 2>&1 ) && echo {name}; }} || sed 's/^/! /' <<< \"$said\""
        for name, command in commands.items()
    )
    return "\n".join([*lines, "echo '! end'"])


async def succeeding(repo, run, **commands):
    lines = (await repo.turn(run, attempts(**commands))).text.splitlines()
    return {line for line in lines if not line.startswith("!")}


async def do(repo, run, script):
    return (await repo.turn(run, f"set -e\n{{ {script}\n}} >&2; echo done")).text


@asynccontextmanager
async def turn_held_after(repo, run, script, then="true"):
    """The body runs while the agent, having done `script`, waits to do `then`."""
    signs = Path(run.artifacts_path)
    wait = "(cd $ARTIFACTS_DIR; touch ready; until [ -e go ]; do sleep 0.02; done; rm ready go)"
    failures = []

    async def take():
        try:
            await do(repo, run, f"{script}\n{wait}\n{then}")
        except AgentFailed as failure:
            failures.append(str(failure))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(take)
        while not (signs / "ready").exists() and not failures:
            await trio.sleep(0.01)
        yield failures
        (signs / "go").touch()


def notes(repo):
    return "\n".join(text for kind, text in repo.reports if kind == "note")
