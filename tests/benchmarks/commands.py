"""Short commands, beside Archon's `workflow runs --json`."""

from tests.benchmarks import peers
from tests.benchmarks.measuring import STORES, command, medians_ms, report, scratch


def short_commands(site):
    site.workflow("noop", "mutates_checkout: false\nnodes: [{id: a, bash: ':'}]")
    commands = {
        "workflow runs --json": ["workflow", "runs", "--json"],
        "trigger list": ["trigger", "list"],
        "trigger fire": ["trigger", "fire", "--config", site.fire_file("noop", resource="fired")],
        "--help": ["--help"],
    }
    return {name: command(site, *args) for name, args in commands.items()}


def main():
    for store in STORES:
        with scratch(store) as site:
            commands = short_commands(site)
            peers.as_repository(site)
            peer = peers.archon(site, "workflow", "runs", "--json")
            for mode, target in (("no daemon", "<= 0.75"), ("daemon", "<= 0.5")):
                if mode == "daemon":
                    site.serve()
                theirs, *times = medians_ms(peer, *commands.values(), times=9)
                for name, ms in zip(commands, times, strict=True):
                    report(f"{name}, {mode}, {store}", ms, "ms", "Archon", theirs, target)
