"""Scripts are read as real bash reads them, or not at all."""

import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from archond.workflow.language.bash.places import UNREADABLE
from archond.workflow.language.bash.template import parse

SILENT = [
    ": '<<A' \"<<A\" \\<\\<A $'\\'<<A'",
    ": $((1<<2)) $(( (1) <<2 )) $[1<<2]",
    "((x = 1<<2))",
    'a[1<<2]=x; : ${a[1<<2]} ${b:-<<A} "${b:-"<<A"}"',
    ": # it's <<A\n:",
    ': a#b ${#a} $# $$ "it\'s"',
    ": <<<A",
    ': `# <<A` "`: "\'"`"',
    ": case in esac",
    "[[ a =~ (a|b) && a < b ]]",
    "for ((i = 1<<2; i < 0; i++)); do :; done",
]
# Each body holds what would derail a reader that took it for code.
HEREDOCS = [
    "cat <<E\n@ it's \"( <<A\nE\n:",
    "cat <<'E F' | cat && : '\n'\n@ `\nE F2\n E F\nE F\n:",
    "cat <<-\\E # it's\n\t@ $(\n\tE\n:",
    'cat <<A && cat <<"B"\n@ #\nA\n@ ${\nB\n:',
    "cat 0<<E \\\n -\n@\nE\n:",
]
AROUND = [
    "{ %s; }",
    "( %s )",
    'echo "$( %s )"',
    "echo ${z:-$( %s )}",
    "f() { %s; }; f",
    'echo "$(case a in b) :;; (c) :;; a) %s;; esac)"',
    "cat <( %s )",
]
scripts = st.recursive(
    st.sampled_from(SILENT + HEREDOCS * 2),
    lambda inner: (
        st.builds(str.__mod__, st.sampled_from(AROUND), inner)
        # Not with `;`, which bash 5.2 loses after a heredoc inside a substitution.
        | st.lists(inner, min_size=2, max_size=3).map("\n".join)
    ),
    max_leaves=8,
)


@settings(max_examples=150)
@given(scripts)
def test_a_value_arrives_in_each_heredoc(script):
    template = parse(script.replace("@", "<$INPUTS.x>"), False)
    environment = {"PATH": os.defpath, "ARCHON_VALUE_0": "@'$(a)"}
    argv = ["bash", "-c", template.code]
    done = subprocess.run(argv, capture_output=True, text=True, env=environment)
    assert (done.stderr, done.stdout.count("<@'$(a)>")) == ("", script.count("@"))
    assert not template.demands


@pytest.mark.parametrize(
    "unclear",
    [
        'echo "open',
        "if true; then",
        "echo $\\\n(a)",
        "[\\\n[ a ]]",
        "echo ${ a; }",
        "echo \"${a:-'}'}\"",
        "echo a {b[1]}> c",
        "echo " + "$(" * 100 + ")" * 100,
    ],
)
def test_a_script_that_is_not_understood_takes_no_value(unclear):
    template = parse(f"echo $INPUTS.x $ARGUMENTS\n{unclear}", False)
    assert [(each.line, each.place) for each in template.limits()] == [(2, UNREADABLE)] * 2
