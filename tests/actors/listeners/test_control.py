import socket

import httpx

from actors.listeners.control import MAX_BODY_BYTES


def test_bad_calls_are_refused_by_their_cause(site):
    daemon = site.serve()
    path = daemon.address("control")
    transport = httpx.HTTPTransport(uds=path)
    with httpx.Client(transport=transport, base_url="http://localhost/api/operations") as local:
        for name, body, status, cause in (
            ("run.explode", b"{}", 404, "no operation 'run.explode'"),
            ("daemon.status", b"{", 400, "The request"),
            ("daemon.status?module=%00", b"{}", 400, "NUL"),
            ("daemon.status", b" " * (MAX_BODY_BYTES + 1), 413, "too large"),
        ):
            refusal = local.post(name, content=body, timeout=60)
            assert (refusal.status_code, cause in refusal.json()["error"]) == (status, True)

        with socket.socket(socket.AF_UNIX) as cut_short:
            cut_short.connect(path)
            cut_short.sendall(
                b"POST /api/operations/daemon.stop HTTP/1.0\r\nContent-Length: 99\r\n\r\n{}"
            )
            cut_short.shutdown(socket.SHUT_WR)
            cut_short.recv(1024)
        assert local.post("daemon.status", content=b"{}").status_code == 200
    assert "daemon_stopping" not in {each["event"] for each in daemon.events()}
