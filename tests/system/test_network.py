import subprocess
import sys

import pytest

from tests.support.programs import need

ASK = "from archond.system.network import has_default_route; print(has_default_route())"
STEPS = """
ip link set lo up; ip link add near type veth peer name far; ip link set near up
ip address add 192.0.2.2/24 dev near; ip link set far up; "$@"
ip route add default via 192.0.2.1; until [ "$("$@")" = True ]; do :; done; echo True
ip link set far down; until [ "$("$@")" = False ]; do :; done; ip route | grep -c default
"""


def test_it_takes_a_default_route_on_a_link_that_is_up():
    """In a network namespace of its own, whose one link leads nowhere."""
    inside = [need("unshare"), "--map-root-user", "--net"]
    if subprocess.run([*inside, need("ip"), "link", "add", "type", "veth"]).returncode:
        pytest.skip("needs user namespaces, with veth")
    steps = [*inside, "sh", "-ec", STEPS, "sh", sys.executable, "-c", ASK]
    assert subprocess.check_output(steps, text=True, timeout=60).split() == ["False", "True", "1"]
