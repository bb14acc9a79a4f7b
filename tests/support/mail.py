"""A real SMTP server on a loopback port, which wants a password."""

import socket
from contextlib import contextmanager
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.support.site import until

PASSWORD = "dummy-mail-password"


class Mailbox:
    def __init__(self, port):
        self.url = (
            f"mailto://ops:{PASSWORD}@127.0.0.1:{port}?from=lab@example.com&to=me@example.com"
        )
        self.password = PASSWORD
        self.unknown = set()
        self.mails = []

    def authenticate(self, server, session, envelope, mechanism, given):
        return AuthResult(success=given.password.decode() == self.password, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address in self.unknown:
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    def wait_for(self, subject):
        """The first mail whose subject has these words."""
        found = until(lambda: [m for m in self.mails if subject in m["Subject"]], what=subject)
        return found[0]


@contextmanager
def mail_server(tls=None):
    """With `tls`, a server's context, it takes nothing before STARTTLS."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    mailbox = Mailbox(port)
    server = Controller(
        mailbox,
        hostname="127.0.0.1",
        port=port,
        server_hostname="localhost",
        ready_timeout=60,
        authenticator=mailbox.authenticate,
        auth_require_tls=False,
        tls_context=tls,
        require_starttls=tls is not None,
    )
    server.start()
    try:
        yield mailbox
    finally:
        server.stop()
