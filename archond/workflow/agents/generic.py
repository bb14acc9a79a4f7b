"""Any other agent, as `providers` in config.yaml defines it: prompt on stdin, answer on stdout."""

import codecs
from collections.abc import Mapping
from typing import TYPE_CHECKING

import msgspec

from archond.config.settings import Settings
from archond.workflow.agents.provider import Agent, Invocation
from archond.workflow.agents.turn import AgentFailed, Reply
from archond.workflow.sandbox.network import HostPort

if TYPE_CHECKING:
    from archond.keeper.protocol import Exit


class Generic(Agent):
    honours = frozenset({"systemPrompt"})
    prints_text = True

    def __init__(self, call: Invocation) -> None:
        super().__init__(call)
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")

    @classmethod
    def variables(cls, name: str, operator: Settings, trusted: Mapping[str, str]) -> list[str]:
        return operator.providers[name].variables

    @classmethod
    def endpoints(cls, name: str, operator: Settings, trusted: Mapping[str, str]) -> list[HostPort]:
        return [*map(HostPort.parse, operator.providers[name].hosts)]

    def arguments(self) -> list[str]:
        defined = self.call.settings.providers[str(self.options.provider)]
        flag, model = defined.model_flag, self.options.model
        return [*defined.command[1:], *([flag, model] if flag and model else [])]

    def prompt(self) -> str:
        if self.call.turn.schema is None:
            return super().prompt()
        schema = msgspec.json.encode(self.call.turn.schema).decode()
        return (
            f"{super().prompt()}\n\nAnswer with nothing but JSON that fits this schema:\n{schema}"
        )

    def hear(self, chunk: bytes) -> None:
        self.say(self._decoder.decode(chunk))

    def reply(self, exit: "Exit") -> Reply:
        if not exit.ok:
            raise AgentFailed(f"{self.options.provider} {exit.reason}")
        return Reply("".join(self.said).removesuffix("\n"))
