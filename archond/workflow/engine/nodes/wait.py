"""`wait`: for a duration, a time, an event or a person's attention."""

import msgspec
from msgspec.structs import replace

from archond import clock
from archond.errors import Invalid
from archond.model.pause import APPROVE_OR_REJECT, Option, Pause
from archond.model.step import Output, WaitProgress
from archond.workflow.engine.context import Visit
from archond.workflow.engine.nodes.approval import as_options, message_of
from archond.workflow.engine.resolution import evaluate, fill
from archond.workflow.language.schema import Choices, Wait, WaitCondition, parse_time

_TIMED_FIELDS = ["status", "waited_ms", "event", "payload"]


async def perform(visit: Visit, node: Wait) -> Output:
    if node.wait.attention is not None:
        return await _attention(visit, node.wait)
    pause = visit.memo.pause or _timed_pause(visit, node.wait)
    now = clock.now()
    if pause.answer is None and pause.since > clock.after(now, clock.SKEW_SECONDS):
        pause = replace(_timed_pause(visit, node.wait), id=pause.id)  # The clock was ahead.
    if pause.ready_at is None or (pause.answer is None and now < pause.ready_at):
        raise visit.pause_at(pause)
    waited = clock.seconds(pause.answer.at if pause.answer else now) - clock.seconds(pause.since)
    expired = pause.event is not None and pause.answer is None
    result: dict[str, object] = {
        "status": "expired" if expired else "satisfied",
        "waited_ms": max(0, round(waited * 1000)),
    }
    if pause.event is not None:
        result["event"] = pause.event
    if pause.answer and bytes(pause.answer.payload) != b"null":
        result["payload"] = msgspec.Raw(msgspec.json.format(pause.answer.payload, indent=-1))
    return await visit.keep(msgspec.json.encode(result).decode(), _TIMED_FIELDS)


def _timed_pause(visit: Visit, wait: WaitCondition) -> Pause:
    if wait.until is not None:
        resume_at = parse_time(fill(visit, wait.until))
    else:
        milliseconds = wait.duration_ms or wait.deadline_ms or 0
        resume_at = clock.stamp(clock.seconds(clock.now()) + milliseconds / 1000)
    if wait.event is None:
        return visit.new_pause("time", message=f"Waiting until {resume_at}", resume_at=resume_at)
    event = fill(visit, wait.event)
    message = visit.execution.masker.mask_text(f"Waiting for the event {event}, until {resume_at}")
    return visit.new_pause("event", message=message, resume_at=resume_at, event=event)


async def _attention(visit: Visit, wait: WaitCondition) -> Output:
    mask, options = visit.execution.masker.mask_text, _options(visit, wait)
    exact = {mask(option.id): option.id for option in options}
    if len(exact) < len(options):
        raise Invalid("Two options have one id once the secret in them is masked")
    question = visit.new_pause(
        "attention",
        message=message_of(visit, wait.attention or ""),
        form=wait.form,
        options=[Option(mask(option.id), mask(option.label)) for option in options],
        labels={key: mask(fill(visit, label)) for key, label in wait.labels.items()},
    )
    asked, progress = visit.memo.pause, visit.progress(WaitProgress)
    changed = asked and (asked.message, asked.options) != (question.message, question.options)
    # Only once: a question that changes on every resume could otherwise never be answered.
    if asked and asked.answer and changed and not progress.asked_again:
        progress.asked_again = True
        raise visit.pause_at(question)
    answer = visit.answer_to(question)
    choices = [exact.get(choice, choice) for choice in answer.choices]
    if wait.form == "message":
        return await visit.keep_json(text=answer.text)
    if wait.form == "multi_select":
        return await visit.keep_json(decisions=choices, text=answer.text)
    return await visit.keep_json(decision=choices[0], text=answer.text)


def _options(visit: Visit, wait: WaitCondition) -> list[Option]:
    if not isinstance(wait.options, str):
        return APPROVE_OR_REJECT if wait.form == "approval" else as_options(wait.options or [])
    try:
        options = as_options(msgspec.json.decode(evaluate(visit, wait.options).text, type=Choices))
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Invalid(f"{wait.options} is not a list of {{id, label}}: {error}") from error
    if len({option.id for option in options}) < len(options):
        raise Invalid(f"{wait.options} has two options with one id")
    return options
