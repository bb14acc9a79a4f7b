"""Values reach real bash, bun and Python byte for byte, and never as code."""

import json
import os
import tracemalloc
from pathlib import Path

import pytest
import trio
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec import Raw
from msgspec.structs import replace

from archond.keeper.logs import KEPT_BYTES
from archond.model.log_wording import render
from archond.workflow.engine import outputs
from tests.support.programs import need

R = "$v.output"
TRAP = "$(touch pwned)`touch pwned`'\";touch pwned;#\nEOF\ntouch pwned\n${x@P} \\"

# Each script prints the value between the two texts.
BASH = [
    (f"printf '<%s>' {R}", "<", ">"),
    (f"printf '<%s>' é{R}/b", "<é", "/b>"),
    (f'printf "<%s>" "a {R} b"', "<a ", " b>"),
    (f"printf '<%s>' 'a {R} $b'", "<a ", " $b>"),
    (f"printf '<%s>' 'a\\{R}'", "<a\\", ">"),
    (f"printf '<%s>' $'\\t{R}\\t'", "<\t", "\t>"),
    (f'printf "<%s>" "it\'s {R}, isn\'t it"', "<it's ", ", isn't it>"),
    (f'printf "<%s>" "${R}"', "<$", ">"),
    (f'x={R}; printf "<%s>" "$x"', "<", ">"),
    (f'f() {{ local x={R}; printf "<%s>" "$x"; }}; f', "<", ">"),
    (f'a=(1 {R} 2); printf "<%s>" "${{a[1]}}"', "<", ">"),
    (f'printf %s "$(printf "<%s>" {R})"', "<", ">"),
    (f"printf %s \"$(printf '<%s>' '{R}')\"", "<", ">"),
    (f'x=`printf "<%s>" {R}`; printf %s "$x"', "<", ">"),
    (f'printf %s "`printf "<%s>" {R}`"', "<", ">"),
    (f"cat <(printf '<%s>' {R})", "<", ">"),
    (f'printf "<%s>" "${{unset_name:-{R}}}"', "<", ">"),
    (f'printf "<%s>" ${{unset_name:-{R}}}', "<", ">"),
    (f'for x in {R}; do printf "<%s>" "$x"; done', "<", ">"),
    (f"[[ {R} == {R} ]] && case {R} in {R}) printf '<%s>' {R};; esac", "<", ">"),
    (f"# don't read $nothing.output\nprintf '<%s>' {R} # it's \"{R}", "<", ">"),
    (f"cat <<< {R}; echo .", "", "\n."),
    (f"cat <<EOF\n'{R}' \"$((1+1))\"\nEOF", "'", '\' "2"'),
    (f"cat <<EOF\n{R}.\nEOF", "", "."),
    (f"cat <<EOF\n$(printf '<%s>' '{R}')\nEOF", "<", ">"),
    (f"cat <<'EOF'\n$HOME `a` \\\\ \\\n{R}$(b)\\\nEOF", "$HOME `a` \\\\ \\\n", "$(b)\\"),
    (f"cat <<'EOF'\n  \\{R}.\nEOF", "  \\", "."),
    (f'cat <<"E F" | cat\n<{R}>\nE F\n:', "<", ">"),
    (f"cat <<\\EOF > out; cat out\n<{R}>\nEOF", "<", ">"),
    (f"cat <<-'EOF'\n\t<{R}>\n\tEOF", "<", ">"),
    (f"x=$(cat <<'EOF'\nit's <{R}>\nEOF\n); printf %s \"$x\"", "it's <", ">"),
    (f"cat <<'A'\n$a\nA\ncat <<'B'\n{R}.\nB", "$a\n", "."),
    (f"cat <<'A'; cat <<'B'\n$a{R}\nA\n$b\nB", "$a", "\n$b"),
    (f"cat <<'EOF'\n\\a $HOME\nEOF2\n EOF\n{R}.\nEOF", "\\a $HOME\nEOF2\n EOF\n", "."),
    (f"cat <<EOF\n  \"$(printf '<%s>' '{R}')\nEOF", '  "<', ">"),
    (f"cat <<EOF\n# it's {R}.\nEOF", "# it's ", "."),
    (f"echo $((1<<2)) '<<EOF' >&2\nprintf '<%s>' '{R}'", "<", ">"),
    (f"printf %s \"${{unset_name:-'{R}'}}\"", "'", "'"),
    (f"set -euo pipefail; IFS=a; printf '<%s>' {R}", "<", ">"),
]
PIECES = [*"'\"`\\$!*?[]{}()<>|&;#~ \t\n\r\x01\x7f%a-", "\\\n", "é", "😀", "EOF", "$v.output", TRAP]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join)


def consumers(shop, value, nodes):
    """Run nodes that read `value`, as the output of a node `v`."""
    (shop.project / "value").write_bytes(value + b"\n")
    readers = [{"id": f"c{at}", "depends_on": ["v"], **node} for at, node in enumerate(nodes)]
    run = trio.run(shop.run, [{"id": "v", "bash": "cat value"}, *readers])
    assert not (shop.project / "pwned").exists()
    return run


def check_bash(shop, value):
    run = consumers(shop, value, [{"bash": script} for script, _, _ in BASH])
    for at, (script, before, after) in enumerate(BASH):
        arrived = os.fsencode(run.output(f"c{at}")) == before.encode() + value + after.encode()
        assert arrived, (script, run.output(f"c{at}")[:200])


@settings(max_examples=25)
@given(texts.map(str.encode) | st.binary(max_size=20))
@example(b"")
@example(b"*")
@example(b" a  b \n\n")
@example(TRAP.encode())
def test_bash_gets_any_value_in_any_quoting(shop, value):
    check_bash(shop, value.replace(b"\0", b""))


@pytest.mark.parametrize("size", [32_767, 32_768, 131_056, 131_057, 400_000])
def test_bash_gets_a_value_of_any_size(shop, size):
    piece = TRAP.encode() + b"\xff\xc3 \x01\xc3\xa9\n"
    check_bash(shop, (piece * (size // len(piece) + 1))[: size - 1] + b"\n")


ARITHMETIC = [
    f"echo $(( {R} + 1 ))",
    f'echo "$[{R} + 1]"',
    f"(( x = {R} + 1 )); echo $x",
    f"(( {R} > 1 )) && echo 3",
    f"let x={R}+1; echo $x",
    f'let "x = {R} + 1"; echo $x',
    f"for (( i = {R}; i < 3; i++ )); do echo 3; done",
    f"a=(1 2 3); echo ${{a[{R}]}}",
    f"a[{R}]=3; echo ${{a[2]}}",
    f"a=([{R}]=3); echo ${{a[2]}}",
    f"s=123; echo ${{s:{R}}}",
    f"s=123; echo ${{s:0:{R}}} | tr -d 1 | tr 2 3",
    f"[[ {R} -eq 2 ]] && echo 3",
    f'[[ -n a && 1 -lt "{R}" ]] && echo 3',
    f"[[ ! '{R}' -gt 2 ]] && echo 3",
    f"declare -i x={R}+1; echo $x",
    f"declare -i x; x={R}+1; echo $x",
    f"cat <<EOF\n$(( {R} + 1 ))\nEOF",
    f"cat <<EOF\n$[ {R} + 1 ]\nEOF",
    f"cat <<EOF | tr -d ' '\n  $(({R} + 1))\nEOF",
    f"s=23; echo ${{s#$(({R}))}}",
    f"s=134; echo ${{s: -{R}:1}}",
    f"true 2>/dev/null | true | true\ntrue 2>/dev/null | true\n[[ {R} -eq 2 ]] && echo 3",
    f"if (( ({R} + 1) * 1 == 3 )); then echo 3; fi",
    f"x=$(echo $(({R}+1))); echo $x",
    f"declare -a x={R}; echo $((x + 1))",
    f'f() {{ local -a x="({R})"; echo $((x + 1)); }}; f',
    f'declare -a "x={R}"; echo $((x + 1))',
    f'declare -i "x={R}+1"; echo $x',
    f"x=(); declare x={R}; echo $((x + 1))",
]


def test_arithmetic_takes_only_integers(shop):
    nodes = [{"bash": script} for script in ARITHMETIC]
    good, bad = (consumers(shop, value, nodes) for value in (b"2", b"a[$(touch pwned)]"))
    for at, script in enumerate(ARITHMETIC):
        assert good.output(f"c{at}") == "3", script
        assert "where only a number will pass" in bad.error(f"c{at}"), script


def test_what_only_looks_like_arithmetic_takes_text(shop):
    scripts = [
        f"[[ $(echo {R} | wc -w) -eq 2 ]] && echo {R}",
        f"declare -A m; m[{R}]={R}; echo ${{m[{R}]}}",
        f"for ((i = 0; i < 1; i++)); do echo {R}; done",
        f"cat <<EOF >&2\nlet us see {R}\nEOF\necho {R}",
        f"((1)) && echo {R}",
        f"declare -a x=({R}); declare y={R}; export z={R}; echo $x",
        f"[[ 1 -eq 1 && {R} == 'a b' ]] && echo {R}",
        f"[[ {R} != x && 1 -eq 1 ]] && echo {R}",
    ]
    run = consumers(shop, b"a b", [{"bash": script} for script in scripts])
    assert [run.output(f"c{at}") for at in range(len(scripts))] == ["a b"] * len(scripts)


def test_what_follows_a_plain_field_is_text(shop):
    run = consumers(shop, b'{"a": {"name": "x"}}', [{"bash": f"echo {R}.a.name.tar.gz"}])
    assert run.output("c0") == "x.tar.gz"


async def test_a_variable_is_one_word_and_the_scripts_own_assignment_holds(shop):
    shop.write(".archon/config.yaml", "docs: {path: my docs}")
    script = 'printf "<%s>" $DOCS_DIR; DOCS_DIR=/srv; printf "<%s>" $DOCS_DIR'
    quoted = script.replace('"', "'")
    run = await shop.run([{"id": "a", "bash": script}, {"id": "b", "bash": f"{quoted}; : ''"}])
    assert run.output("a") == run.output("b") == "<my docs></srv>"


def test_an_escaped_reference_is_left_alone(shop):
    run = consumers(shop, b"x", [{"bash": f'echo \\{R} "\\{R}"'}])
    assert run.output("c0") == f"{R} {R}"


PYTHON = [
    f"'<' + {R} + '>'",
    f"'<{R}>'",
    f'"""<{R}>"""',
    f"f'{{chr(60)}}{R}>'",
    f"r'<{R}>'",
    f'r"""\\"{R}>""".replace(chr(92) + chr(34), "<", 1)',
    f"rf'{{chr(60)}}{R}>'",
    f"b'<{R}>'.decode()",
    f"rb'<{R}>'.decode()",
]
TYPESCRIPT = [
    f"'<' + ({R} as string) + '>'",
    f"'<{R}>'",
    f'"<{R}>"',
    f"`<{R}>`",
    f"String.raw`<{R}>`",
    f"`<${{{R}}}>`",
    f"`<${{`{R}`.match(/{R}/)[0]}}>`",
    f"`<{R}>`.match(/^<{R}>$/)[0]",
]


def check_scripts(shop, text, typescript=TYPESCRIPT):
    need("bun"), need("uv")
    field = R + ".x"
    python = (
        f"import json  # {R}.absent\nprint(json.dumps([{', '.join(PYTHON).replace(R, field)}]))"
    )
    bun = f"// {R}.absent\nconsole.log(JSON.stringify([{', '.join(typescript).replace(R, field)}]))"
    nodes = [{"script": python, "runtime": "uv"}, {"script": bun, "runtime": "bun"}]
    run = consumers(shop, json.dumps({"x": text}).encode(), nodes)
    assert json.loads(run.output("c0")) == [f"<{text}>"] * len(PYTHON)
    assert json.loads(run.output("c1")) == [f"<{text}>"] * len(typescript)


@settings(max_examples=12)
@given(texts)
@example("")
@example("\"\"\"'''`${process.exit(3)}`{0}\\N\0\u2028*/%s\\")
def test_scripts_get_any_text_in_any_string(shop, text):
    check_scripts(shop, text)


def test_scripts_get_a_long_text(shop):
    check_scripts(shop, TRAP * 3000, TYPESCRIPT[:-2])


def test_json_keeps_its_type_in_a_script(shop):
    need("bun"), need("uv")
    nodes = [
        {"script": f"print({R}['n'], {R}.ok, {R}.no, repr({R}.s))", "runtime": "uv"},
        {"script": f"const v = {R}; console.log(v.ok && typeof {R}.s)", "runtime": "bun"},
    ]
    run = consumers(
        shop, b'{"n": 123456789012345678901234, "ok": true, "no": null, "s": "1"}', nodes
    )
    assert run.output("c0") == "123456789012345678901234 True None '1'"
    assert run.output("c1") == "string"


async def test_a_named_script_is_frozen_with_its_neighbours(shop):
    need("uv")
    shop.write(
        ".archon/scripts/hello.py", "import os, words\nprint(words.A, os.environ['INPUTS_TO'])"
    )
    shop.write(".archon/scripts/words.py", "A = 'hello'")
    run = shop.admit([{"id": "a", "script": "hello", "runtime": "uv", "with": {"to": [1, True]}}])
    shop.write(".archon/scripts/words.py", "A = 'goodbye'")
    assert (await run.go()).output("a") == "hello [1,true]"
    assert (await shop.run()).output("a") == "goodbye [1,true]"


async def test_inputs_arrive_exactly_by_variable_or_file(shop):
    long = TRAP * 5000 + "\n"
    run = shop.admit(
        """
        nodes:
          - {id: number, bash: echo "$INPUTS_BIG_NUMBER" $INPUTS.big-number}
          - id: long
            bash: cmp "$INPUTS_LONG_FILE" <(printf %s "$INPUTS_LONG") && echo "$INPUTS_LONG"
          - {id: nul, bash: 'echo "${INPUTS_NUL-unset}"; tr "\\0" 0 < "$INPUTS_NUL_FILE"'}
          - {id: nul-reference, bash: echo $INPUTS.nul}
          - {id: many, bash: 'echo ${#INPUTS_M0} ${#INPUTS_M29}'}
        """,
        inputs={"long": long, "nul": "a\0b"} | {f"m{n}": "x" * 100_000 for n in range(30)},
    )
    exact = {"big-number": Raw(b"1234567890123456789012.10")}
    run.run = replace(run.run, plan=replace(run.run.plan, inputs=run.run.plan.inputs | exact))
    await run.go()
    assert run.output("number").split() == ["1234567890123456789012.10"] * 2
    assert (run.output("long"), run.output("nul")) == (long, "unset\na0b")
    assert run.output("many") == "100000 100000"
    assert "NUL byte" in run.error("nul-reference")
    assert len(list(Path(run.run.files_path).iterdir())) == 1


async def test_a_script_longer_than_an_argument_runs(shop):
    run = await shop.run([{"id": "a", "bash": f"# {'x' * 200_000}\necho $LINENO"}])
    assert run.output("a") == "2"


async def test_a_flood_of_output_is_capped_visibly_in_flat_memory(shop):
    size = outputs.MAX_OUTPUT_BYTES + 10
    run = shop.admit(
        [
            {"id": "flood", "bash": f"yes | head -c {size}"},
            {"id": "quiet", "bash": "echo done", "depends_on": ["flood"]},
        ]
    )
    tracemalloc.start()
    await run.go()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert run.status == "completed"
    assert peak < 8 * 2**20
    assert "the first 64 MiB in" in run.steps["flood"].output
    assert Path(run.run.transcript_path).stat().st_size < 4 * KEPT_BYTES
    said = [row for row in run.rows if row.type in ("note", "stdout")]
    assert sum(row.omitted or len(row.content) for row in said) == size + len("done\n")


async def test_a_cut_output_is_never_passed_on(shop, monkeypatch):
    monkeypatch.setattr(outputs, "MAX_OUTPUT_BYTES", 100_000)
    run = await shop.run(
        [
            {"id": "fits", "bash": "head -c 100000 /dev/zero | tr '\\0' x; echo"},
            {"id": "over", "bash": "head -c 100001 /dev/zero | tr '\\0' x"},
            {"id": "a", "bash": "x=$fits.output; echo ${#x}", "depends_on": ["fits"]},
            {"id": "b", "bash": "echo $over.output", "depends_on": ["over"]},
        ]
    )
    assert run.output("a") == "100000"
    assert "was cut" in run.error("b")


async def test_the_transcript_renders_safely_for_a_terminal(shop):
    run = await shop.run(
        [{"id": "a", "bash": r"printf '\e[31mred\e]0;title\a\nb\xff\n' >&2; exit 3"}]
    )
    with Path(run.run.transcript_path).open("a") as file:
        file.write('{"torn\n{"type":')
    lines = [line[9:] for row in run.rows for line in render(row).split("\n")]
    assert lines[:4] == ["main started", "a started", r"a | red\x1b]0;title\x07", "a | b\ufffd"]
    assert lines[4].startswith("a failed: bash exited with code 3")
