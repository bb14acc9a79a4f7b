"""The warden's life: start bubblewrap, open the doors, let the program go, and exit as it does."""

import _signal  # type: ignore[import-not-found]  # `signal` would import `enum`.
import _thread
import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from archond.workflow.sandbox.warden.watch import GuardWatch

_MOST_NOTES = 50


def main(arguments: list[str]) -> None:
    """The arguments are the descriptors of the orders and of bubblewrap's options."""
    with os.fdopen(int(arguments[0]), "rb") as file:
        orders = marshal.loads(file.read())
    os.chdir("/")  # No program or module is ever looked for where the agent can write.
    note = _noting_in(orders["notes"])
    lender = None
    if orders["login"]:
        from archond.workflow.sandbox.warden.login import Lender, Login

        lender = Lender(Login(*orders["login"]), note)
        lender.look()
        _thread.start_new_thread(lender.watch, ())

    wrapper, facts, gate = _start(orders, arguments[1])
    watch = None
    if child := _child_named_on(facts):  # Or else bubblewrap has said why not.
        try:
            if orders["network"]:
                _open_network(orders, child, note)
            watch = _watch(orders, child) if orders["watched"] else None
        except BaseException:
            os.kill(child, _signal.SIGKILL)  # Or our end would open the gate.
            raise
    os.close(gate)
    code = os.waitstatus_to_exitcode(os.waitpid(wrapper, 0)[1])
    if watch:
        watch.finish()
    if lender:
        lender.finish()
    os._exit(code if code >= 0 else 128 - code)


def _start(orders: "dict[str, Any]", options: str) -> tuple[int, int, int]:
    """Bubblewrap, the pipe on which it names its child, and the one whose end lets that go on."""
    facts, telling = os.pipe()
    waiting, gate = os.pipe()
    for descriptor in (telling, waiting):
        os.set_inheritable(descriptor, True)
    words = ["--args", options, "--info-fd", str(telling), "--block-fd", str(waiting)]
    wrapper = os.posix_spawn(
        orders["wrapper"],
        [orders["wrapper"], *words, "--", *orders["argv"]],
        {},
        setsigdef=(_signal.SIGPIPE, _signal.SIGXFSZ),  # Python ignores them, and a child would too.
    )
    os.close(telling)
    os.close(waiting)
    return wrapper, facts, gate


def _child_named_on(facts: int) -> int | None:
    told = b""
    while b"}" not in told and (more := os.read(facts, 4096)):
        told += more
    return int(told.partition(b'"child-pid":')[2].replace(b",", b" ").split()[0]) if told else None


def _open_network(orders: "dict[str, Any]", child: int, note: "Callable[[str], None]") -> None:
    from archond.workflow.sandbox.warden import doors

    try:
        listeners = doors.open_in(child, orders["doors"])
    except (FileNotFoundError, ProcessLookupError):
        return  # Bubblewrap has said why.
    except OSError as error:
        sys.exit(f"Can't serve the sandbox's network here: {error} (set agents.network: open)")
    _thread.start_new_thread(doors.serve, (listeners, orders, note))


def _watch(orders: "dict[str, Any]", child: int) -> "GuardWatch":
    from archond.workflow.sandbox import presence
    from archond.workflow.sandbox.warden.watch import GuardWatch

    presence.announce(orders["watched"])
    watch = GuardWatch(orders["watched"], orders["import_path"], child)
    _thread.start_new_thread(watch.keep, ())
    return watch


def _noting_in(path: str) -> "Callable[[str], None]":
    said: set[str] = set()

    def note(text: str) -> None:
        if text not in said and len(said) < _MOST_NOTES:
            said.add(text)
            with open(path, "a", encoding="utf-8", errors="replace") as file:  # noqa: PTH123
                file.write(f"{text}\n")

    return note
