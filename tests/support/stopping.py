"""A run that is held in its first step, and senders, for tests of stopping and restarting."""

import http.client
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from archond.sources.schemes import SCHEMES
from archond.sources.verifier import sign
from tests.support.site import SECRET, until

TWO_STEPS = """
    nodes:
      - id: first
        bash: echo first >> steps; until [ -e go ]; do sleep 0.02; done
      - {id: second, depends_on: [first], bash: echo second >> steps}
"""


def begin(site, **keys):
    """A daemon, and a run whose first step ends once the project has a file `go`."""
    site.workflow("two", TWO_STEPS)
    site.source(site.binding("two", **keys))
    daemon = site.serve()
    assert daemon.deliver().status_code == 200
    until((site.project / "steps").exists)
    return daemon, site.wait_for_runs(1, "running")[0]


def steps(site):
    return (site.project / "steps").read_text().split()


@contextmanager
def posting(url):
    """Post to a GitHub trigger throughout, and count the statuses. `http.client` repeats nothing
    and never asks whether a kept connection is still open, so any failure is raised."""
    address, statuses, done = urlsplit(url), [], threading.Event()

    def send(sender, keeps_alive, rest):
        with closing(http.client.HTTPConnection(address.netloc, timeout=60)) as connection:
            while not done.wait(rest):
                name = f"{sender}-{len(statuses)}"
                body = f'"{name}"'.encode()
                connection.request(
                    "POST", address.path, body, sign(SCHEMES["github"], SECRET, body, name, 0)
                )
                with connection.getresponse() as reply:
                    reply.read()
                statuses.append(reply.status)
                if not keeps_alive:
                    connection.close()

    manners = [(True, 0.002), (True, 0.3), (False, 0.01)]
    with ThreadPoolExecutor() as pool:
        senders = [pool.submit(send, number, *each) for number, each in enumerate(manners)]
        try:
            until(lambda: statuses or any(each.done() for each in senders))
            yield (counts := Counter())
        finally:
            done.set()
        for sender in senders:
            sender.result()
    counts.update(statuses)


def impatient(site):
    """Variables with which a command gives a run's owner only a moment to answer."""
    patch = "import archond.operations.runs.stopping as s; s.OWNER_ANSWERS_WITHIN = 1"
    return {"PYTHONPATH": str(site.write("impatient/sitecustomize.py", patch).parent)}
