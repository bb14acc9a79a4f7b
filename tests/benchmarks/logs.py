"""Logging 100 MB with and without secrets, and `archon logs` with a long history."""

import random
import time

from tests.benchmarks import history
from tests.benchmarks.measuring import command, medians_ms, report, scratch
from tests.support.triggers import define

LINE = "2027-01-31T09:00:00Z INFO uploaded /srv/photos/2026/IMG_{}.jpg in {} ms\n"


def secrets(count):
    """Tokens, short passwords with marks in them, and database URLs."""
    chance = random.Random(0)
    kinds = (
        lambda: chance.randbytes(20).hex(),
        lambda: f"p@{chance.randbytes(4).hex()}!/",
        lambda: f"postgres://app:{chance.randbytes(8).hex()}@db.example/app",
    )
    return "".join(f"SECRET_{n}='{kinds[n % 3]()}'\n" for n in range(count))


def masking():
    with scratch() as site:
        site.write("10MB", "".join(LINE.format(n, n % 977) for n in range(140_000))[: 10**7])
        site.write("plain.env", "")
        site.write("secret.env", secrets(50))
        flood = "cat" + " 10MB" * 10
        for name in ("plain", "secret"):
            for stream, run in (("out", flood), ("err", f"{flood} >&2")):
                define(
                    site, f"{name}-{stream}", "--every", "1d", "--env-file", f"{name}.env", run=run
                )
        daemon = site.serve(host=None)
        token = site.json("token", "create", "benchmark")["secret"]

        def fire(name):
            def work():
                ended = len(daemon.events("run_ended"))
                url = f"{daemon.address('console')}/api/triggers/{name}/fire"
                daemon.http.post(
                    url, headers={"authorization": f"Bearer {token}"}
                ).raise_for_status()
                while len(daemon.events("run_ended")) == ended:
                    time.sleep(0.005)

            return work

        for stream in ("out", "err"):
            plain, secret = medians_ms(fire(f"plain-{stream}"), fire(f"secret-{stream}"))
            what = f"a run that prints 100 MB on std{stream}, with 50 secrets"
            report(what, secret, "ms", "with none", plain, "<= 1.1")
        (keeper,) = (each for each in site.processes() if "archond.keeper" in each.cmdline())
        report("the keeper's memory after that", keeper.memory_info().rss / 1e6, "MB")


def reading(few=100, many=1_000_000):
    took = []
    for runs in (few, many):
        with scratch() as site:
            define(site, "job", "--every", "1d", run="echo failing; false")
            site.archon("trigger", "fire", "job", "--follow", check=False)
            history.fill(site, runs=runs)
            site.sql(
                "UPDATE runs SET source = (SELECT max(source) FROM triggers)"
                " WHERE status = 'completed' RETURNING 1"
            )
            works = (command(site, "logs", "job", *flags) for flags in ([], ["--failed"]))
            took.append(medians_ms(*works))
    for what, short, long in zip(("logs", "logs --failed"), *took, strict=True):
        report(f"{what}, with {many:,} runs", long, "ms", f"with {few}", short, "1")


def main():
    masking()
    reading()
