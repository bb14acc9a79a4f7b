"""A loopback HTTP server in a thread, for the fakes of outside services to build on."""

import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PATIENCE = 60


@dataclass
class Call:
    """A request that a service accepted."""

    name: str
    data: dict
    headers: dict = field(default_factory=dict)
    at: float = field(default_factory=time.time)


class Service:
    """Subclasses implement `respond(path, headers, body) -> (status, headers, body)`."""

    def __init__(self, tls=None):
        self.calls = []
        self.changed = threading.Condition()
        self.closing = False
        service = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                size = int(self.headers.get("Content-Length", 0))
                if len(body := self.rfile.read(size)) < size:
                    raise ConnectionError  # The client was stopped in the middle of its request.
                status, headers, reply = service.respond(self.path, self.headers, body)
                if not isinstance(reply, bytes):
                    reply = json.dumps(reply).encode()
                    headers = {"Content-Type": "application/json", **headers}
                self.send_response(status)
                for name, value in {"Content-Length": len(reply), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(reply)

            def do_GET(self):
                service.get(self)

            def log_message(self, *_):
                pass

            def handle(self):
                try:
                    super().handle()
                except ConnectionError:
                    self.close_connection = True

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        with self.changed:
            self.closing = True
            self.changed.notify_all()
        self._server.shutdown()
        self._server.server_close()

    def get(self, handler):
        handler.do_POST()

    def record(self, name, data, headers=()):
        with self.changed:
            self.calls.append(Call(name, data, {k.lower(): v for k, v in dict(headers).items()}))
            self.changed.notify_all()

    def seen(self, name):
        return [call for call in self.calls if call.name == name]

    def wait_for(self, name, count=1):
        """Block until there have been `count` calls with this name, and give the last of them."""
        with self.changed:
            arrived = self.changed.wait_for(lambda: len(self.seen(name)) >= count, PATIENCE)
        assert arrived, f"no {name} number {count} among {self.calls}"
        return self.seen(name)[count - 1]
