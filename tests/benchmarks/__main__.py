import argparse
import os
import platform
from importlib import import_module

from tests.benchmarks import measuring

BENCHMARKS = (
    "intake throughput latency foreground commands memory scale chores triggers notices pages logs"
    " sandbox"
)

parser = argparse.ArgumentParser(prog="make bench")
parser.add_argument("only", nargs="*", help=f"any of: {BENCHMARKS}")
parser.add_argument("--archon", help="the path of an Archon binary, as a peer")
arguments = parser.parse_args()
measuring.ARCHON_PEER = arguments.archon

print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
for name in arguments.only or BENCHMARKS.split():
    module = import_module(f"tests.benchmarks.{name}")
    print(f"\n{name}: {module.__doc__.splitlines()[0]}", flush=True)
    module.main()
