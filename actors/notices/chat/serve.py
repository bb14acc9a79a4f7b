"""The process of a shipped plugin, which `archon plugin run PLATFORM` becomes."""

import os
import sys
from importlib import import_module

import trio

from actors.notices.chat.plugin import Plugin
from archond.notices import protocol
from archond.notices.plugins import SHIPPED
from archond.notices.protocol import Descriptor, Empty
from archond.notices.rpc import Peer


async def serve(platform: str) -> None:
    """Speak on standard input and output until the daemon closes them."""
    pipes = (trio.lowlevel.FdStream(os.dup(file.fileno())) for file in (sys.stdout, sys.stdin))
    peer = Peer(trio.StapledStream(*pipes))
    descriptor = SHIPPED[platform]
    plugin = plugin_class(platform)(descriptor, peer)
    async with trio.open_nursery() as nursery:

        async def initialize(_: Empty) -> Descriptor:
            return descriptor

        async def start(_: Empty) -> Empty:
            await plugin.start(nursery)
            return Empty()

        peer.handle(protocol.INITIALIZE, initialize)
        peer.handle(protocol.START, start)
        peer.handle(protocol.CHECK, plugin.check)
        peer.handle(protocol.POST, plugin.post)
        peer.handle(protocol.SEND, plugin.send)
        await peer.run()
        nursery.cancel_scope.cancel()


def plugin_class(platform: str) -> type[Plugin]:
    """Each imports its own libraries, which the others need not carry."""
    module = import_module(f"actors.notices.chat.{platform}")
    found: type[Plugin] = getattr(module, platform.capitalize())
    return found
