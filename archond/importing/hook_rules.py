"""A hook's `trigger-rule`, as one way to authenticate and a `match`.

Each part of the rule is carried over, or named in `ImportedEntry.lost`. No message holds a rule's
value, since any of them may be a secret.
"""

import re
import secrets
from collections.abc import Iterator

from archond.importing.entry import ImportedEntry
from archond.importing.hooks_file import HookRule, Test, has_template, looked_up
from archond.model.pointer import PARAMETER_NAME, query_in

_SHA256 = ("payload-hmac-sha256", "payload-hash-sha256")
_SHA1 = ("payload-hmac-sha1", "payload-hash-sha1")
_BARE_DIGESTS = {"x-forgejo-signature", "x-gitea-signature", "x-gogs-signature"}
_HOLDS_SECRET = re.compile(
    r"token|secret|pass(word|wd|$)|auth(?!or)|authoriz|(?<!event-)(?<![.])key$", re.I
)

_LITERAL = r"(?:[\w/:@ -]|\\[.+/-])*"
_CHOICE = re.compile(rf"\^({_LITERAL})(?:\((?:\?:)?({_LITERAL}(?:\|{_LITERAL})*)\)({_LITERAL}))?\$")


def carry_rule(entry: ImportedEntry, rule: HookRule | None) -> None:
    wanted: dict[str, list[str]] = {}
    # Of two proofs only the first is kept, and a signature is the better one.
    parts = sorted(_conjuncts(rule) if rule else (), key=lambda part: not _is_signed(part))
    for part in parts:
        tests = _alternatives(part)
        if tests and len(tests) == 1 and _carry_proof(entry, tests[0]):
            continue
        if tests and (condition := _condition(tests)) and condition[0] not in wanted:
            wanted[condition[0]] = condition[1]
        else:
            kind = "authentication rule" if any(map(_is_proof, _tests(part))) else "rule"
            entry.lost.append(f"The {kind} {_in_words(part)}")
    if wanted:
        entry.trigger["match"] = {
            key: each if each[1:] else each[0] for key, each in wanted.items()
        }
    if "auth" not in entry.trigger:
        entry.trigger["auth"], entry.secret = "token", secrets.token_hex(32)
        entry.notes.append(
            "It gets a new secret, which the sender must put in X-Archon-Token. "
            'If it can only be given an address, set auth = "url" and add ?token=SECRET'
        )


def _carry_proof(entry: ImportedEntry, test: Test) -> bool:
    """Turn a check of a secret into the trigger's `auth`. A trigger has room for only one."""
    secret = test.value if test.type == "value" else test.secret
    credential = looked_up(secret)
    is_usable = secret and secret.splitlines() == [secret.strip()] and not has_template(secret)
    if "auth" in entry.trigger or not (credential or is_usable) or not (found := _scheme(test)):
        return False
    keys, note = found
    entry.trigger |= keys | ({"credential": credential} if credential else {})
    entry.secret = None if credential else secret
    entry.notes += filter(None, [note])
    return True


def _scheme(test: Test) -> tuple[dict[str, str], str | None] | None:
    """The keys that check what `test` checked, and what its sender has to know."""
    header = test.parameter.name if test.parameter.source == "header" else ""
    signed = {"auth": "hmac-sha256"}
    if test.type == "value" and _is_proof(test):
        if header:
            return {"auth": "token", "header": header}, None
        name = query_in(test.parameter.reference() or "") or ""
        if PARAMETER_NAME.fullmatch(name):
            return {"auth": "url"} | ({} if name == "token" else {"parameter": name}), None
        return {"auth": "token"}, f"The secret in {test.parameter} must now be in X-Archon-Token"
    if test.type in _SHA1 and header.lower() == "x-hub-signature":
        return signed, "X-Hub-Signature-256 is checked in place of SHA-1. GitHub sends both"
    if test.type not in _SHA256 or not header:
        return None
    if header.lower() == "x-hub-signature-256":
        return signed, None
    if header.lower() in _BARE_DIGESTS:
        return signed | {"header": header, "prefix": ""}, None
    return signed | {"header": header}, f'If {header} does not start with sha256=, set prefix = ""'


def _condition(tests: list[Test]) -> tuple[str, list[str]] | None:
    """A part of the delivery and the values that it may have, if that is all that `tests` say."""
    references = {test.parameter.reference() for test in tests}
    choices = [_values(test) for test in tests]
    values = [value for choice in choices for value in choice]
    if any(map(_is_proof, tests)) or not all(choices) or any(map(has_template, values)):
        return None
    reference = references.pop()
    return (reference, values) if reference and not references else None


def _values(test: Test) -> list[str]:
    """The values that a test accepts: its own, or those of a pattern like `^heads/(a|b)$`."""
    if test.type == "value":
        return [test.value]
    if test.type != "regex" or not (choice := _CHOICE.fullmatch(test.regex)):
        return []
    before, middles, after = (part.replace("\\", "") for part in choice.groups(""))
    return [before + middle + after for middle in middles.split("|")]


def _is_proof(test: Test) -> bool:
    return test.type not in ("value", "regex") or bool(_HOLDS_SECRET.search(test.parameter.name))


def _is_signed(rule: HookRule) -> bool:
    return any(test.secret for test in _tests(rule))


def _conjuncts(rule: HookRule) -> Iterator[HookRule]:
    """The parts that must all hold."""
    parts = rule.all_of
    if parts is None and rule.any_of and len(rule.any_of) == 1:
        parts = rule.any_of
    if parts is None:
        yield rule
    for part in parts or ():
        yield from _conjuncts(part)


def _alternatives(rule: HookRule) -> list[Test] | None:
    """The tests of which one must hold, unless the rule says more than that."""
    match rule:
        case HookRule(all_of=None, any_of=[*parts]):
            found = [_alternatives(part) for part in parts]
            return [test for tests in found for test in tests or ()] if all(found) else None
        case HookRule(all_of=None, any_of=None, negated=None, test=Test() as test):
            return [test]
    return None


def _tests(rule: HookRule) -> Iterator[Test]:
    for part in (*(rule.all_of or ()), *(rule.any_of or ()), *filter(None, [rule.negated])):
        yield from _tests(part)
    if rule.test:
        yield rule.test


def _in_words(rule: HookRule) -> str:
    for word, parts in ((" and ", rule.all_of), (" or ", rule.any_of)):
        if parts is not None:
            return f"({word.join(map(_in_words, parts))})"
    if rule.negated:
        return f"not {_in_words(rule.negated)}"
    if rule.test is None:
        return "that is empty"
    subject = rule.test.ip_range or str(rule.test.parameter)
    return f"{rule.test.type} of {subject}" if subject else rule.test.type
