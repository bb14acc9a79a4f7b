"""A loopback server whose answers a test gives, and a paged list for it to show."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit


@contextmanager
def serving(answer):
    """`answer(path, headers)` gives a status, headers and a body. `asked` lists the requests."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = server.answer(self.path, self.headers)
            server.asked.append((self.path, self.headers, status))
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answer, server.asked = answer, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.shutdown()


class PagedList:
    """Three `ids` to a page. `troubles` holds, by page, an answer that is given once instead."""

    def __init__(self, ids):
        self.ids, self.troubles = list(ids), {}

    def __call__(self, path, headers):
        page = int(parse_qs(urlsplit(path).query).get("page", ["1"])[0])
        if page in self.troubles:
            return self.troubles.pop(page)
        link = f"?page={page + 1}" if self.ids[3 * page :] else None
        items = [{"id": each} for each in self.ids[3 * page - 3 : 3 * page]]
        body = json.dumps({"items": items, "more": link}).encode()
        said = {"ETag": f'"{hashlib.sha256(str(items).encode()).hexdigest()}"'}
        if headers["If-None-Match"] == said["ETag"]:
            return 304, said, b""
        return 200, said | ({"Link": f'<{link}>; rel="next"'} if link else {}), body
