"""Plain words for the codes that receipts and refusals are stored with, and that the API shows."""

import re

_REASONS = {
    "baseline": "the poll's first look only notes what is already there",
    "manual": "fired by hand",
    "retry": "a retry of an open failure",
    "ping": "the sender's test of its address, which starts nothing",
    "pruned": "its details have been pruned",
    "selector_did_not_match": "it did not pass every rule",
    "invalid_json": "its body is not JSON",
    "invalid_payload": "its body is not what this sender sends",
    "nested_too_deeply": "its JSON is nested too deeply",
}
_CAUSES = {
    "missing_signature": "no signature or secret",
    "wrong_signature": "a wrong signature or secret",
    "missing_id": "no delivery id",
    "bad_timestamp": "a time that can't be read",
    "stale_timestamp": "a time too far from now",
    "secret_unavailable": "our secret could not be read",
    "unknown_trigger": "no such trigger",
    "disabled": "the trigger was disabled",
    "unavailable": "the trigger was unavailable",
}
_CODE_IN_A_REASON = re.compile(r"\A[a-z_]+(?=[:;]|\Z)")
_CAUSE_IN_A_CONCERN = re.compile(r"(?<= deliveries: )[a-z_]+")


def reason(stored: str) -> str:
    """Some are a code, some a code with more after a colon or semicolon, and the rest sentences."""
    return _CODE_IN_A_REASON.sub(lambda code: _REASONS.get(code[0], code[0]), stored)


def cause(code: str) -> str:
    return _CAUSES.get(code, code.replace("_", " "))


def concern(detail: str) -> str:
    return _CAUSE_IN_A_CONCERN.sub(lambda code: cause(code[0]), detail)
