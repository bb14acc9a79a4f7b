"""The command that runs a program in the sandbox, for the keeper. Linux only. Blocking."""

import marshal
import os
import sys
from collections.abc import Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from archond.system import program
from archond.workflow.sandbox import bubblewrap
from archond.workflow.sandbox.access import Access
from archond.workflow.sandbox.network import Network
from archond.workflow.sandbox.warden.login import Login

PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")

_USUAL_PROXY_PORT = 3128
_OWN_LOOPBACK = "localhost,127.0.0.1,::1,0.0.0.0"
"""For the servers that its tests start, many of which print the last as their address."""
_FOR_THE_WARDEN = ("HOME", "PATH", "PYTHONHOME", "LD_LIBRARY_PATH")


class ProgramCall(NamedTuple):
    """The arguments of `Processes.run` that have these names."""

    argv: list[str]
    env: dict[str, str]
    files: dict[int, bytes]


def confined(
    argv: Sequence[str],
    access: Access,
    *,
    cwd: str,
    env: Mapping[str, str],
    network: Network | None,
    notes: Path,
    trusted: Mapping[str, str] = {},
    login: Login | None = None,
    watched: Path | None = None,
) -> ProgramCall:
    """Without a `network` it shares the machine's.

    What it is refused there is added to the file `notes`, a line each, which it must not be able to
    write. `trusted` has the operator's own variables, which may name a proxy to go through.
    `watched` is the folder of a turn whose guards may lapse.
    """
    inside = {**env, "TMPDIR": "/tmp"}
    if network:
        inside |= _proxy_variables(network)
    is_open = network is None
    options = bubblewrap.options(access, cwd, inside, shares_network=is_open)
    wrapper = bubblewrap.program(shares_network=is_open, has_namespaces=access.has_namespaces)
    if is_open and login is None and watched is None:
        return ProgramCall([wrapper, "--args", "", "--", *argv], {}, {2: options})
    orders: dict[str, object] = {
        "wrapper": wrapper,
        "argv": list(argv),
        "notes": str(notes),
        "doors": _doors(network) if network else [],
        "network": network and (network.public, [*map(tuple, network.hosts)]),
        "proxies": {
            name.removesuffix("_proxy"): value
            for name in PROXY_VARIABLES
            if (value := trusted.get(name) or trusted.get(name.upper()))
        },
        "login": login and tuple(login),
        "watched": watched and str(watched),
        "import_path": [each for each in sys.path if Path(each).is_absolute()],
    }
    warden = program.warden_command()
    return ProgramCall(
        [*warden, "", ""],
        {name: os.environ[name] for name in _FOR_THE_WARDEN if name in os.environ},
        {len(warden): marshal.dumps(orders), len(warden) + 1: options},
    )


def proxy_port(network: Network) -> int:
    taken = {host.port for host in network.hosts if host.is_loopback}
    return next(port for port in count(_USUAL_PROXY_PORT) if port not in taken)


def _doors(network: Network) -> list[tuple[int, str | None]]:
    """The ports that lead out of the sandbox's loopback, and where. The first is the proxy's."""
    onward = {host.port: host.name for host in network.hosts if host.is_loopback and host.port}
    return [(proxy_port(network), None), *onward.items()]


def _proxy_variables(network: Network) -> dict[str, str]:
    proxy = f"http://127.0.0.1:{proxy_port(network)}"
    values = dict.fromkeys(PROXY_VARIABLES, proxy) | {"no_proxy": _OWN_LOOPBACK}
    return {**values, **{n.upper(): v for n, v in values.items()}, "NODE_USE_ENV_PROXY": "1"}
