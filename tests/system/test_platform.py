import os
import socket

from archond.system.platform import peer_uid


def test_the_peer_of_a_unix_socket_is_known():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert peer_uid(ours) == os.geteuid()
