"""Heredocs are found where real bash finds them."""

import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from archond.workflow.language.quoting.heredocs import find_heredocs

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
def test_each_body_is_found_and_nothing_else(script):
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True)
    assert (done.stderr, done.stdout.count("@")) == ("", script.count("@"))
    bodies = [script[each.body.start : each.body.stop] for each in find_heredocs(script)]
    assert [body.lstrip()[0] for body in bodies] == ["@"] * script.count("@")
    assert not any("cat" in body for body in bodies)
