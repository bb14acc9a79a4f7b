"""The words of a chat message, whichever platform carries it."""

from archond.model.notice import Attention, FollowUp, Gate, Question
from archond.model.pause import Form, Option
from archond.notices.protocol import ActionResult, Sender
from archond.text import printable


def clipped(text: str, limit: int) -> str:
    """At most `limit` bytes of UTF-8, which also fits a limit in characters or UTF-16 units."""
    encoded = printable(text.replace("\r\n", "\n")).encode()
    if len(encoded) <= limit:
        return encoded.decode()
    return encoded[: limit - 3].decode(errors="ignore") + "…"


def headline(notice: Gate | Attention | FollowUp) -> str:
    name = clipped(notice.workflow_name, 200)
    match notice:
        case Gate():
            return f"{name} needs your approval"
        case Attention():
            return f"{name} needs your input"
    outcome = f", outcome {notice.authored_outcome}" if notice.authored_outcome else ""
    cost = f" (${notice.total_cost_usd:.2f})" if notice.total_cost_usd else ""
    cancelled = "was superseded by a newer request" if notice.superseded else "was cancelled"
    ended = cancelled if notice.status == "cancelled" else notice.status
    return f"{name} {ended}{outcome}{cost}"


def form(question: Question) -> Form:
    return "select" if isinstance(question, Gate) else question.form


def options(question: Question) -> list[Option]:
    return question.decisions if isinstance(question, Gate) else question.options


def label(option: Option) -> str:
    return clipped(option.label or "", 70).strip() or clipped(option.id, 70)


def answered_by(sender: Sender, labels: list[str]) -> str:
    who = f"Answered by {sender.display_name or sender.platform_user_id}"
    return clipped(f"{who}: {', '.join(labels)}" if labels else who, 300)


def refusal(verdict: ActionResult, sender: Sender) -> str:
    return verdict.message or (
        "You are not on this bot's allowlist. "
        f"To be added, give its operator your id: {sender.platform_user_id}"
    )
