"""The webhook listener's paths for named triggers, and for GitHub's finished checks."""

from functools import partial

import msgspec

from actors.listeners.webhooks.app import Endpoint, Response, examine, refusal
from actors.runtime.live import Live
from archond.config.triggers import TriggersFile
from archond.errors import ConfigError
from archond.model.refusals import UNKNOWN_NAME
from archond.model.signal import trigger_source
from archond.model.trigger import Webhook
from archond.operations.runs.github_checks import signal_check
from archond.operations.triggers.firing import Armed, arm, record
from archond.sources.checks import receive_check
from archond.sources.hook import Challenge, WebhookReceiver
from archond.sources.interface import Delivery
from archond.sources.verifier import Refused

_CHECKS = "/webhooks/github"
_HOOKS = "/hooks/"
_REFUSED = Response(401)
"""The same for every cause, so that a stranger can't learn which triggers exist."""


class HookRoutes:
    def __init__(self, runtime: Live) -> None:
        self._runtime = runtime
        self._config = TriggersFile()
        self._hooks: dict[str, tuple[Armed, WebhookReceiver]] = {}

    def route(self, path: str) -> Endpoint | None:
        if path.startswith(_HOOKS):
            return partial(self._to_trigger, path.removeprefix(_HOOKS))
        return self._to_checks if path == _CHECKS else None

    async def _to_trigger(self, name: str, delivery: Delivery) -> Response:
        runtime = self._runtime
        trigger = runtime.triggers.triggers.get(name)
        if not isinstance(trigger, Webhook):
            runtime.refusals.add(UNKNOWN_NAME, "unknown_trigger")
            return _REFUSED
        try:
            armed, hook = await self._ready(trigger)
            signal = await examine(hook.receive, delivery)
        except Refused as refused:
            runtime.refusals.add(trigger_source(runtime.host or "", name), refused.cause)
            return _REFUSED
        if isinstance(signal, Challenge):
            return Response(200, msgspec.json.encode(signal))

        accepted = await runtime.commit(lambda tx: record(tx, armed, signal))
        if signal.outcome == "malformed":
            return refusal(400, "Malformed payload")
        answer = {"status": accepted.status, "job": accepted.request_id}
        return Response(hook.scheme.status, msgspec.json.encode(answer))

    async def _ready(self, trigger: Webhook) -> tuple[Armed, WebhookReceiver]:
        """Made at a trigger's first delivery after each reload."""
        runtime, config = self._runtime, self._runtime.triggers
        if config is not self._config:
            self._config, self._hooks = config, {}
        hooks, host = self._hooks, runtime.host
        if trigger.name not in hooks:
            if not (trigger.enabled and config.webhook.enable):
                raise Refused("disabled")
            if host is None:
                raise Refused("unavailable")
            try:
                armed = await runtime.commit(
                    lambda tx: arm(tx, runtime.home, host, config, trigger)
                )
                hooks[trigger.name] = (
                    armed,
                    WebhookReceiver(runtime.home, armed.source, trigger, armed.binding),
                )
            except ConfigError as error:
                raise Refused("unavailable") from error
        return hooks[trigger.name]

    async def _to_checks(self, delivery: Delivery) -> Response:
        try:
            check = await examine(partial(receive_check, self._runtime.home), delivery)
        except Refused as refused:
            self._runtime.refusals.add(_CHECKS, refused.cause)
            raise
        if check:
            await signal_check(self._runtime.operator, check)
        return Response(200, b"OK", b"text/plain")
