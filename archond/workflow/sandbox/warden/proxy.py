"""The way out of the sandbox: an HTTP proxy that connects only to what a `Network` allows.

It looks a name up once, judges the addresses, and connects to those very ones. So a name that
changes its answer gains nothing. It never looks inside a tunnel.
"""

import base64
import re
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address
from typing import Any, cast
from urllib.parse import unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from archond.workflow.sandbox.network import HostPort, Network

_MOST_CONNECTIONS = 400
"""Further ones wait. Each takes two of the usual 1024 descriptors."""
_CONNECT_SECONDS = 30
_NAME = re.compile(r"[a-z0-9_.:-]{1,253}")
_FOR_THIS_HOP = ("connection", "keep-alive", "proxy-authorization", "proxy-connection")


class _Refused(Exception):
    pass


class Proxy:
    def __init__(
        self, network: Network, proxies: dict[str, str], note: Callable[[str], None]
    ) -> None:
        """`proxies` are the operator's own, as `urllib` lists them."""
        self.room = threading.Semaphore(_MOST_CONNECTIONS)
        self._network, self._proxies, self._note = network, proxies, note

    def serve(self, client: socket.socket, onward: HostPort | None) -> None:
        """See one connection to its end. Without `onward`, the client says where it wants to go."""
        try:
            with client, suppress(OSError):
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if onward:
                    relay(client, _connect([onward.name], onward.port))
                else:
                    _Request(client, ("", 0), self)  # type: ignore[arg-type]
        finally:
            self.room.release()

    def reach(self, wanted: HostPort, scheme: str) -> socket.socket:
        network, above = self._network, self._proxy_for(wanted, scheme)
        if not network.may_allow(wanted):
            raise self._refusal(wanted)
        addresses = [wanted.name]
        if not network.names(wanted):
            try:
                found = socket.getaddrinfo(wanted.name, wanted.port, type=socket.SOCK_STREAM)
            except socket.gaierror:
                if not above:  # Behind a proxy, it is often the only one that knows outside names.
                    raise
            else:
                addresses = [
                    address
                    for family, *_, (address, *_) in found
                    if isinstance(address, str)
                    and network.allows(
                        wanted, ip_address(address), is_ours=_is_ours(family, address)
                    )
                ]
                if not addresses or (above and len(addresses) < len(found)):
                    raise self._refusal(wanted)
        return _tunnel(above, wanted) if above else _connect(addresses, wanted.port)

    def _proxy_for(self, wanted: HostPort, scheme: str) -> str | None:
        if wanted.is_loopback or proxy_bypass_environment(str(wanted), self._proxies):
            return None
        return self._proxies.get(scheme) or self._proxies.get("all")

    def _refusal(self, wanted: HostPort) -> _Refused:
        text = f"The sandbox refused a connection to {wanted} (add that to agents.network)"
        self._note(text)
        return _Refused(text)


class _Request(BaseHTTPRequestHandler):
    server: Proxy  # type: ignore[assignment]
    rbufsize = 0  # What follows the head must stay in the socket, to be relayed.
    error_message_format = "%(explain)s\n"
    error_content_type = "text/plain"

    def do_CONNECT(self) -> None:
        if onward := self._reach(f"https://{self.path}"):
            self.connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            relay(self.connection, onward)

    def do_GET(self) -> None:
        """The connection ends with the answer, since the next request may be for another host."""
        if onward := self._reach(self.path):
            url = urlsplit(self.path)
            path = (url.path or "/") + (f"?{url.query}" if url.query else "")
            kept = [f"{k}: {v}" for k, v in self.headers.items() if k.lower() not in _FOR_THIS_HOP]
            lines = [f"{self.command} {path} {self.request_version}", *kept, "Connection: close"]
            onward.sendall("\r\n".join([*lines, "", ""]).encode("latin-1"))
            relay(self.connection, onward)

    do_DELETE = do_HEAD = do_OPTIONS = do_PATCH = do_POST = do_PUT = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """Our stderr is the step's."""

    def _reach(self, url: str) -> socket.socket | None:
        if not (wanted := HostPort.of_url(url)) or not _NAME.fullmatch(wanted.name):
            self.send_error(400, explain="That is no host and port")
            return None
        try:
            return self.server.reach(wanted, urlsplit(url).scheme)
        except _Refused as refusal:
            self.send_error(403, str(refusal), str(refusal))
        except (OSError, ValueError, HTTPException) as error:
            self.send_error(502, explain=f"Can't reach {wanted}: {error}")
        return None


def relay(client: socket.socket, onward: socket.socket) -> None:
    """Copy both ways until both have ended. Either may go on after the other's end."""

    def copy(source: socket.socket, target: socket.socket) -> None:
        try:
            while data := source.recv(2**16):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)
        except OSError:
            with suppress(OSError):
                target.shutdown(socket.SHUT_RDWR)

    with onward:
        onward.settimeout(None)
        onward.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        upward = threading.Thread(target=copy, args=(client, onward), daemon=True)
        upward.start()
        copy(onward, client)
        upward.join()


def _connect(addresses: list[str], port: int | None) -> socket.socket:
    for address in addresses[:-1]:
        with suppress(OSError):
            return socket.create_connection((address, port or 0), _CONNECT_SECONDS / 6)
    return socket.create_connection((addresses[-1], port or 0), _CONNECT_SECONDS)


def _tunnel(proxy: str, wanted: HostPort) -> socket.socket:
    """Also for plain HTTP: a proxy would take a second request on one connection, for any host."""
    url = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
    if url.scheme != "http" or not url.hostname:
        raise OSError(f"the sandbox can't go through a proxy of the kind {url.scheme}")
    user = base64.b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()
    connection = HTTPConnection(url.hostname, url.port, timeout=_CONNECT_SECONDS)
    connection.response_class = _Unbuffered
    login = {"Proxy-Authorization": f"Basic {user}"} if url.username else {}
    connection.set_tunnel(wanted.name, wanted.port, login)
    connection.connect()
    return cast(socket.socket, connection.sock)


class _Unbuffered(HTTPResponse):
    """An SSH server speaks first, and its words must not end in a buffer of the proxy's answer."""

    def __init__(self, sock: socket.socket, **options: Any) -> None:
        super().__init__(sock, **options)
        self.fp.close()
        self.fp = sock.makefile("rb", buffering=0)  # type: ignore[assignment]


def _is_ours(family: int, address: str) -> bool:
    """Only an address of this machine can be bound. Nothing is sent."""
    with suppress(OSError), socket.socket(family) as probe:
        probe.bind((address, 0))
        return True
    return False
