import argparse
import os
import platform
from importlib import import_module
from pathlib import Path

from tests.benchmarks.measuring import PEERS

TARGETS = "intake throughput latency foreground idle upkeep"
OTHERS = "commands memory scale chores daily triggers notices pages logs sandbox"

parser = argparse.ArgumentParser(prog="make bench")
parser.add_argument("only", nargs="*", help=f"any of: {TARGETS} (or `targets` for those) {OTHERS}")
parser.add_argument("--archon", type=Path, help="an Archon binary, as a peer")
parser.add_argument("--before", type=Path, help="the command of an older release, as a peer")
parser.add_argument("--dbos", type=Path, help="a Python that has DBOS, as a peer")
arguments = vars(parser.parse_args())
chosen = " ".join(arguments.pop("only")).replace("targets", TARGETS) or f"{TARGETS} {OTHERS}"
PEERS.update({name: str(path.absolute()) for name, path in arguments.items() if path})

print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
for name in chosen.split():
    module = import_module(f"tests.benchmarks.{name}")
    print(f"\n{name}: {module.__doc__.splitlines()[0]}", flush=True)
    module.main()
