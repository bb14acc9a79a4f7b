"""The parsers that we wrote, under atheris. An input's first byte chooses the parser.

Each may refuse its input with the error that its callers expect. Anything else is a crash.
Usage: python -m tests.chaos.fuzz SCRATCH_FOLDER [libFuzzer's options]
"""

import json
import random
import re
import sys
from contextlib import suppress
from itertools import islice
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["archond"]):
    from archond.config import variables, yaml
    from archond.config.home import Home
    from archond.errors import ArchonError
    from archond.importing import crontab, hooks
    from archond.sources import bodies, document, verifier
    from archond.sources.interface import Delivery
    from archond.sources.schemes import SCHEMES
    from archond.text import printable
    from archond.triggers.editing import Draft
    from archond.triggers.file import parse_triggers
    from archond.triggers.schedule.timetable import timetable
    from archond.workflow import preparation
    from archond.workflow.language import conditions, schema, structured
    from archond.workflow.language.bash import template
    from archond.workflow.language.quoting import scripts
    from tests.support import sources

SCRATCH = Path(sys.argv[1])
HOME = Home(SCRATCH / "home")
TARGETS = []

WORKFLOW = """name: w
description: d
inputs: {who: {default: x}}
returns: last
nodes:
  - {id: a, bash: 'echo "$INPUTS.who"', retry: {max_attempts: 2}, timeout: 5}
  - id: b
    depends_on: [a]
    when: "$a.output == 'x' && $INPUTS.who != ''"
    prompt: Say $a.output
    output_format: {type: object, properties: {ok: {type: boolean}}, required: [ok]}
  - {id: c, depends_on: [b], approval: {message: "Go? $b.output.ok"}}
  - {id: d, wait: {event: e, deadline_ms: 5}}
  - {id: e, script: 'print("$a.output")', runtime: uv, depends_on: [a], with: {k: $a.output}}
  - {id: f, loop: {prompt: p, until: DONE, max_iterations: 3}}
  - {id: g, loop_group: {until_bash: 'true', max_iterations: 2, nodes: [{id: h, bash: ls}]}}
  - {id: last, depends_on: [c, d], trigger_rule: all_done, bash: &ls ls}
"""
TRIGGERS = """host = "lab"  # mine
[webhook]
enable = true
[retention]
days = 90
[[bindings]]
name = "b"
cwd = "/srv"
run = '''make'''
inputs = { n = 1.5, branch = "main" }
per = "branch"
[[triggers]]
name = "t"
binding = "b"
type = "webhook"
auth = "github"
credential = { type = "env", name = "S" }
match = { "/ref" = ["a", "b"], "header:X-Y" = "z" }
inputs = { branch = "/ref" }
[[triggers]]
name = "s"
binding = "b"
type = "schedule"
cron = "30 3 * * MON"
timezone = "Europe/Berlin"
"""
HOOKS = """- id: deploy
  execute-command: /srv/deploy
  pass-arguments-to-command: [{source: payload, name: head.0.id}, {source: string, name: x}]
  pass-environment-to-command: [{source: header, name: X-Event, envname: EVENT}]
  trigger-rule:
    and:
      - match: {type: value, value: main, parameter: {source: payload, name: ref}}
      - match:
          type: payload-hmac-sha256
          secret: '{{ getenv "SECRET" }}'
          parameter: {source: header, name: X-Hub-Signature-256}
"""
ODD_VALUES = [
    *("", '""', '" "', "null", "true", "0", "-1", "1e999", "nan", ".inf", "9" * 30, "[]", "{}"),
    *("[[1]]", "{a: 1}", "{a = 1}", '"\\u0000"', '"\\ud800"', '"~nobody/é"', '".."', "1979-05-27"),
]
ISSUE = {
    "action": "labeled",
    "repository": {"full_name": "acme/site", "name": "site", "owner": {"login": "acme"}},
    "issue": {"number": 1, "state": "open", "updated_at": "2027-01-01T00:00:00Z"},
    "label": {"name": "bug"},
    "sender": {"id": 1, "login": "someone"},
}


def target(*seeds, refusing=()):
    def register(parse):
        TARGETS.append((parse, seeds, (ArchonError, *refusing)))

    return register


def text_of(data):
    return data.decode(errors="replace")


@target("a: &x [1, 0x1f, .5, ~, 'it''s']\nb: {c: *x, ? d : !!str 2}\ne: |\n  text\n")
def yaml_document(data):
    yaml.parse_yaml(text_of(data), where="fuzz")
    yaml.find_lines(text_of(data))


@target(WORKFLOW)
def workflow_file(data):
    path = SCRATCH / "project/.archon/workflows/w.yaml"
    path.write_bytes(data)
    preparation._memory.cache_clear()
    preparation.capture(HOME, str(SCRATCH / "project"), "w")


@target(TRIGGERS)
def triggers_file(data):
    before = parse_triggers(text_of(data), "fuzz")
    HOME.triggers.write_text(text_of(data))
    draft = Draft(HOME)
    draft.set("bindings", "added", {"cwd": "/srv", "run": "true"})
    draft.remove("triggers", "t")
    assert draft.config().bindings.items() >= before.bindings.items() or "added" in before.bindings


@target("A=1\nexport B=\"two\\n\" # c\n\nC='3'\n")
def variables_file(data):
    (SCRATCH / "env").write_bytes(data)
    variables.read_env_file.__wrapped__(SCRATCH / "env")


@target("30 3 * * MON-FRI", "*/15 0 L 2 *", "@daily", "2d|03:30", "90m", refusing=[ValueError])
def schedule(data):
    every, _, at = text_of(data).partition("|")
    words = (None, None, every) if " " in every or "@" in every else (every, at or None, None)
    slots = list(islice(timetable(*words, "Europe/London").slots(1_800_000_000), 3))
    assert slots == sorted(set(slots))


@target(
    '/a/0/b~1c\n{"a": [{"b/c": "\\ud83d\\ude00", "d": 1e400}]}',
    "/ref\npayload=%7B%22ref%22%3A1%7D",
    "/x\nx=1&y=%C3%A9",
    refusing=[document.Malformed, document.Inexact],
)
def body(data):
    pointer, _, content = data.partition(b"\n")
    read = bodies.read_body({"content-type": "application/x-www-form-urlencoded"}, content)
    read.check()
    if (value := read.get("/" + text_of(pointer[1:]))) is not None:
        json.loads(bytes(value), parse_int=str)


@target("v1,bm90IGl0 v1a,AAAA\n1800000000\nid", "t=1800000000,v1=00ff\n1\n", "sha256=00\n\n")
def signature(data):
    values = data.decode("latin-1").split("\n")
    for scheme in SCHEMES.values():
        names = (scheme.header, scheme.timestamp_header, scheme.id_header)
        delivery = Delivery(dict(zip(names, values, strict=False)), b"{}")
        with suppress(verifier.Refused):
            verifier.verify(scheme, [sources.STANDARD_SECRET], delivery, 1_800_000_000)
            raise AssertionError("a made-up signature passed")


@target(*(f"{event}\n{json.dumps(ISSUE)}" for event in ("issues", "pull_request", "status")))
def github_event(data):
    event, _, content = data.partition(b"\n")
    GITHUB.receive(sources.github_delivery(event.decode("latin-1"), content))


@target("$a.output.n >= 1.5 && $INPUTS.x != 'it' || $b.output == true")
def condition(data):
    conditions.holds(text_of(data), lambda _: "2")


@target(
    "echo \"$(cat <<'E'\n$a.output\nE\n)\" '$INPUTS.x' $(( $b.output.n + 1 )) `$a.output`",
    "eval $a.output; [[ $b.output -gt 1 ]]; cat <<-E # $a.output\n\t${x:-$INPUTS.y} $'\\n'\n\tE",
)
def bash_code(data):
    with suppress(ArchonError):
        template.parse(text_of(data), False)


@target('x = $a.output\nprint(f\'{x} $INPUTS.y\', r"""$a.output""")', "f(`${x} $a.output`) // c")
def script_code(data):
    for runtime in ("uv", "bun"):
        with suppress(ArchonError):
            scripts.render(text_of(data), runtime, lambda _: ("it's \"\\ ${x}", False))


@target('```json\n{"a": [1]}\n```', "2027-01-31T09:00:00+01:00", "\x1b[31mred\x1b]0;title\x07")
def step_output(data):
    assert "\x1b" not in printable(text_of(data))
    structured.find_json(text_of(data))
    schema.parse_time(text_of(data))


@target(
    'MAILTO="me"\n*/5 1-3 * JAN mon root -n flock /l job \\% %input\n@reboot nice ~/x >/dev/null'
)
def crontab_file(data):
    account = crontab.CronMachine("me", "/home/me", "UTC")
    for has_users in (False, True):
        list(crontab.read_crontab(text_of(data), account, has_users=has_users))


@target(HOOKS)
def hooks_file(data):
    (SCRATCH / "hooks").write_bytes(data)
    list(hooks.read_hooks_file(SCRATCH / "hooks", "/srv"))


def mutate(data, longest, seed):
    """Changed bytes mostly break a file's syntax, so half of the time change one whole word."""
    chance, (head, rest) = random.Random(seed), (data[:1], data[1:])
    words = list(re.finditer(rb'"[^"\n]*"|[\w.$/-]+', rest))
    if not words or chance.random() < 0.5:
        return head + atheris.Mutate(rest, longest - 1)
    old = chance.choice(words)
    new = chance.choice([chance.choice(words)[0], chance.choice(ODD_VALUES).encode()])
    return (head + rest[: old.start()] + new + rest[old.end() :])[:longest]


def parse_one(data):
    if data:
        parse, _, refusals = TARGETS[data[0] % len(TARGETS)]
        with suppress(*refusals):
            parse(data[1:])


if __name__ == "__main__":
    corpus = SCRATCH / "corpus"
    for folder in (corpus, HOME.path, SCRATCH / "project/.archon/workflows"):
        folder.mkdir(parents=True, exist_ok=True)
    selector = {"kind": "label.changed", "actions": ["added"]}
    GITHUB = sources.load(
        HOME, sources.github_source(sources.binding(selector=selector, inputMapping={}))
    )
    for number, (parse, seeds, _) in enumerate(TARGETS):
        for index, seed in enumerate(seeds):
            (corpus / f"{parse.__name__}-{index}").write_bytes(bytes([number]) + seed.encode())
    atheris.Setup([sys.argv[0], str(corpus), *sys.argv[2:]], parse_one, custom_mutator=mutate)
    atheris.Fuzz()
