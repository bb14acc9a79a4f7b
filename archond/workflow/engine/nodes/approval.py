"""`approval`: a gate that a person opens or closes."""

from archond.model.pause import APPROVE_OR_REJECT, Option
from archond.model.step import ApprovalProgress, Output
from archond.workflow.engine.context import Visit
from archond.workflow.engine.endings import Halt
from archond.workflow.engine.nodes.prompt import ask
from archond.workflow.engine.resolution import fill
from archond.workflow.language.schema import Approval, Choice

MAX_MESSAGE_LENGTH = 32_000


async def perform(visit: Visit, node: Approval) -> Output:
    gate, progress = node.approval, visit.progress(ApprovalProgress)
    while True:
        if gate.on_reject and progress.rejection:
            visit.variables["REJECTION_REASON"] = progress.rejection
            await ask(visit, gate.on_reject.prompt, node.options)
            progress.rejection = None
        attempt = progress.rejections + 1
        is_last = gate.on_reject is not None and attempt >= gate.on_reject.max_attempts
        question = visit.new_pause(
            "gate",
            message=message_of(visit, gate.message),
            form="select",
            options=as_options(gate.decisions) if gate.decisions else APPROVE_OR_REJECT,
            decisions_authored=gate.decisions is not None,
            reject_cancels=is_last or not (gate.decisions or gate.on_reject),
            max_attempts_reached=is_last,
            leads_to=[each.id for each in visit.frame.nodes if node.id in each.depends_on],
        )
        answer = visit.answer_to(question)
        if gate.decisions:
            return await visit.keep_json(decision=answer.choices[0], text=answer.text)
        if answer.choices == ["approve"]:
            return await visit.keep(answer.text or "Approved" if gate.capture_response else "")
        if question.reject_cancels:
            raise Halt(answer.text or "Rejected")
        progress.rejection, progress.rejections = answer.text or "Rejected", attempt


def as_options(choices: list[Choice]) -> list[Option]:
    return [Option(choice.id, choice.label) for choice in choices]


def message_of(visit: Visit, template: str) -> str:
    """What a person is shown. It travels in the run's row and in notices, so it has a limit."""
    message = visit.execution.masker.mask_text(fill(visit, template)).strip()
    if (over := len(message) - MAX_MESSAGE_LENGTH) > 0:
        return f"{message[:MAX_MESSAGE_LENGTH]}\n[{over} more characters omitted]"
    return message
