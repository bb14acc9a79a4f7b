"""A tour of archond on a scratch home: a scheduled job, a signed webhook, and an approval.

On a terminal it then leaves the console open until Ctrl-C. It removes all that it made.
"""

import json
import os
import pty
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

WORKFLOW = """\
name: refund
description: Refund an order, and ask first if it is a large one.
inputs:
  order: {required: true}
  amount: {required: true}
nodes:
  - id: check
    bash: echo "$INPUTS_AMOUNT EUR for order $INPUTS_ORDER"
  - id: ask
    depends_on: [check]
    when: $INPUTS.amount > 100
    approval: {message: "Refund $check.output?"}
  - id: pay
    depends_on: [check, ask]
    trigger_rule: none_failed_min_one_success
    bash: echo "Refunded $check.output"
"""
PATIENCE_SECONDS = 60


class Demo:
    def __init__(self, program: str, folder: Path) -> None:
        self.program, self.folder, self.log = program, folder, folder / "daemon.log"
        # None of your own settings reach it, and the system picks two free ports.
        kept = ("PATH", "HOME", "USER", "LANG", "XDG_DATA_HOME")
        self.env = {name: os.environ[name] for name in kept if name in os.environ} | {
            "ARCHON_HOME": str(folder / "home"),
            "ARCHON_WEBHOOK_PORT": "0",
            "PORT": "0",
            "NO_COLOR": os.environ.get("NO_COLOR", "") if sys.stdout.isatty() else "1",
        }

    def set_up(self) -> None:
        workflows = self.folder / ".archon/workflows"
        workflows.mkdir(parents=True)
        (workflows / "refund.yaml").write_text(WORKFLOW)
        (self.folder / "order.json").write_text('{"order": "A-1002", "amount": 480}')
        self.ask("init --host demo --webhook")
        (self.folder / "home/.env").write_text(f"SHOP_SECRET={secrets.token_hex(32)}\n")

    def serve(self) -> None:
        print("$ archon serve &")
        with self.log.open("w") as log:
            self.daemon = subprocess.Popen(
                [self.program, "serve"], env=self.env, stdout=log, start_new_session=True
            )

    def tour(self) -> str:
        """Gives the id of the run that waits."""
        self.until(lambda: self.ask("status").get("pid"))
        heading("A job, as under cron")
        self.show("trigger set disk --run 'df -h .' --cron '30 3 * * *' --enable")
        self.show("trigger fire disk --follow")

        heading("A signed webhook starts a workflow, which waits for a person")
        self.show(
            "trigger set refunds --workflow refund --auth github --credential-env SHOP_SECRET"
            " --map order=/order --map amount=/amount --enable"
        )
        self.show("trigger send refunds --body order.json")
        (question,) = self.until(lambda: self.ask("workflow attention")["items"])
        run_id: str = question["run"]["id"][:8]
        self.show(f"workflow get {run_id}")

        heading("How everything is doing")
        self.show("trigger status")
        return run_id

    def show(self, command: str) -> None:
        """On a terminal of its own, since in a pipe some commands print JSON."""
        print(f"\n$ archon {command}")
        ours, theirs = pty.openpty()
        with self._start(command, stdout=theirs, stderr=theirs) as process:
            os.close(theirs)
            # Linux ends a terminal's output with an error.
            with os.fdopen(ours, encoding="utf-8") as screen, suppress(OSError):
                for line in screen:
                    print(line, end="", flush=True)
        if process.returncode:
            sys.exit("That command failed.")

    def ask(self, command: str) -> Any:
        process = self._start(f"{command} --json", stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        return json.loads(process.communicate()[0] or "{}")

    def until(self, condition: Callable[[], Any]) -> Any:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (found := condition()):
            if self.daemon.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"The daemon did not get there. Its log:\n{self.log.read_text()}")
            time.sleep(0.1)
        return found

    def _start(self, command: str, **options: Any) -> "subprocess.Popen[bytes]":
        argv = [self.program, *shlex.split(command)]
        return subprocess.Popen(argv, cwd=self.folder, env=self.env, **options)


def heading(text: str) -> None:
    print(f"\n== {text}")


def main() -> None:
    beside_python = f"{Path(sys.executable).parent}:{os.environ.get('PATH', '')}"
    program = sys.argv[1] if sys.argv[1:] else shutil.which("archon", path=beside_python)
    if program is None:
        sys.exit("There is no `archon` on PATH: run `make demo`, or give its path.")
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda *_: sys.exit())
    with tempfile.TemporaryDirectory(prefix="archon-demo-") as folder:
        demo = Demo(str(Path(program).absolute()), Path(folder))
        print(f"This uses a scratch home in {folder}.\n")
        demo.set_up()
        demo.serve()
        try:
            run_id = demo.tour()
            if sys.stdout.isatty():
                heading("Answer it in the console. Ctrl-C ends the demo")
                print(demo.ask("open")["url"], flush=True)
                demo.daemon.wait()
            else:
                heading("On a terminal, the console would now stay open to answer that")
                demo.show(f"workflow approve {run_id}")
        finally:
            demo.daemon.terminate()
            demo.daemon.wait()


if __name__ == "__main__":
    main()
