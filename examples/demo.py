"""A tour of archond on a scratch home: a signed delivery, its receipt, its run, and a gate.

On a terminal it then leaves the console open until Ctrl-C. It removes all that it made.
"""

import hmac
import json
import os
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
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
        self.secret = secrets.token_hex(32)
        # None of your own settings reach it, and the system picks two free ports.
        kept = ("PATH", "HOME", "USER", "LANG", "XDG_DATA_HOME")
        self.env = {name: os.environ[name] for name in kept if name in os.environ} | {
            "ARCHON_HOME": str(folder / "home"),
            "ARCHON_WEBHOOK_PORT": "0",
            "PORT": "0",
        }

    def set_up(self) -> None:
        workflows = self.folder / ".archon/workflows"
        workflows.mkdir(parents=True)
        (workflows / "refund.yaml").write_text(WORKFLOW)
        self.show("init --host demo --webhook", quietly=True)
        (self.folder / "home/.env").write_text(f"SHOP_SECRET={self.secret}\n")
        self.show(
            "trigger set refunds --workflow refund --auth github --credential-env SHOP_SECRET"
            " --map order=/order --map amount=/amount --enable",
            quietly=True,
        )

    def serve(self) -> None:
        print("$ archon serve &")
        with self.log.open("w") as log:
            self.daemon = subprocess.Popen(
                [self.program, "serve"], env=self.env, stdout=log, start_new_session=True
            )

    def tour(self) -> None:
        heading("A signed delivery becomes a receipt, and then a run")
        run = self.deliver({"order": "A-1001", "amount": 25}, until_status="completed")
        (receipt,) = self.ask("trigger status refunds")["triggers"][0]["recent"]
        self.show(f"trigger inspect {receipt['receiptId']}")
        self.show(f"workflow get {run} --verbose")

        heading("A larger refund waits for a person")
        run = self.deliver({"order": "A-1002", "amount": 480}, until_status="paused")
        self.show(f"workflow attention {run}")

    def deliver(self, event: dict[str, Any], *, until_status: str) -> str:
        """Post as GitHub would, and give the id of the run."""
        address = self.until(lambda: self.ask("status").get("listeners", {}).get("webhooks"))
        body = json.dumps(event).encode()
        digest = hmac.digest(self.secret.encode(), body, "sha256").hex()
        headers = {
            "Content-Type": "application/json",
            "X-Hub-Signature-256": f"sha256={digest}",
            "X-GitHub-Delivery": event["order"],
        }
        request = urllib.request.Request(f"{address}/hooks/refunds", body, headers)
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with without_proxy.open(request, timeout=PATIENCE_SECONDS) as response:
            answer = response.read().decode()
        print(f"POST {request.full_url} {body.decode()}\n{response.status} {answer}")
        run: str = json.loads(answer)["job"]
        self.until(lambda: self.ask(f"workflow get {run}").get("status") == until_status)
        return run

    def show(self, command: str, *, quietly: bool = False) -> None:
        print(f"$ archon {command}" if quietly else f"\n$ archon {command}", flush=True)
        hidden = {"stdout": subprocess.DEVNULL} if quietly else {}
        if self._run(command + " --quiet" * quietly, **hidden).returncode:
            sys.exit("That command failed.")

    def ask(self, command: str) -> Any:
        return json.loads(self._run(f"{command} --json", capture_output=True).stdout or "{}")

    def until(self, condition: Callable[[], Any]) -> Any:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (found := condition()):
            if self.daemon.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"The daemon did not get there. Its log:\n{self.log.read_text()}")
            time.sleep(0.1)
        return found

    def _run(self, command: str, **options: Any) -> "subprocess.CompletedProcess[bytes]":
        argv = [self.program, *shlex.split(command)]
        return subprocess.run(argv, cwd=self.folder, env=self.env, **options)


def heading(text: str) -> None:
    print(f"\n== {text}\n")


def main() -> None:
    beside_python = f"{Path(sys.executable).parent}:{os.environ.get('PATH', '')}"
    program = sys.argv[1] if sys.argv[1:] else shutil.which("archon", path=beside_python)
    if program is None:
        sys.exit("There is no `archon` on PATH: run `make demo`, or give its path.")
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda *_: sys.exit())
    with tempfile.TemporaryDirectory(prefix="archon-demo-") as folder:
        demo = Demo(str(Path(program).absolute()), Path(folder))
        heading(f"One trigger, on a scratch home in {folder}")
        demo.set_up()
        demo.serve()
        try:
            demo.tour()
            if sys.stdout.isatty():
                heading("Answer it in the console. Ctrl-C ends the demo")
                print(demo.ask("open")["url"], flush=True)
                demo.daemon.wait()
            else:
                heading("Done. On a terminal, the console would now stay open to answer that")
        finally:
            demo.daemon.terminate()
            demo.daemon.wait()


if __name__ == "__main__":
    main()
