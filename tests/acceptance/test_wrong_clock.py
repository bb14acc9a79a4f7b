"""A clock that is two hours ahead for a moment strands nothing that was timed meanwhile."""

from tests.support.clock import own_clock
from tests.support.site import until
from tests.support.triggers import define, ran

WAIT = """
nodes:
  - id: nap
    wait: {duration_ms: 3000}
  - id: then
    depends_on: [nap]
    bash: echo woke >> woke
"""


def test_schedules_polls_retries_rates_and_waits_go_on(site):
    set_clock = own_clock(site, "05T01:00")
    site.workflow("nap", WAIT)
    site.serve()
    yearly = ("--cron", "@yearly")
    define(site, "tick", "--cron", "* * * * * *", "--map", "n=/time")
    define(site, "poll", "--every", "1s", "--command", "date +%N", run="true")
    define(site, "retry", *yearly, "--retries", "9", "--retry-delay", "3s", run="test -e mended")
    define(site, "rate", *yearly, "--rate", "1/3s", "--overlap", "queue", run="true")
    site.archon("trigger", "set", "nap", *yearly, "--workflow", "nap", "--enable")

    def count(name, status):
        query = "SELECT count(*) FROM runs WHERE binding_id = :name AND status = :status"
        return site.sql(query, name=name, status=status)[0][0]

    set_clock("05T03:00")
    until(lambda: any("T03:" in slot for slot in ran(site)))
    firing = [site.spawn("trigger", "fire", name) for name in ("retry", "rate", "rate", "nap")]
    until(
        lambda: count("retry", "paused") and count("nap", "paused") and count("rate", "completed")
    )
    set_clock("05T01:30")
    for each in firing:
        each.communicate()
    site.write("mended", "")
    polls = count("poll", "completed")

    until(lambda: any("T01:30" in slot for slot in ran(site)), what="the schedule")
    for name, runs in {"poll": polls + 2, "retry": 1, "rate": 2, "nap": 1}.items():
        until(lambda: count(name, "completed") >= runs, what=name)  # noqa: B023
    assert len(set(slots := ran(site))) == len(slots)
