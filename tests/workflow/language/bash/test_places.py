"""What passes where a value is not left alone, also for programs that the tests can't run."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from archond.config.yaml import parse_yaml
from archond.workflow.language.bash.template import parse

# Each script with a value that it takes, and one that it refuses.
PLACES = [
    ('ssh host "ls /srv/$INPUTS_X"', "-a", "a -b"),
    ('ssh host "mkdir ${INPUTS_X//[^a-zA-Z0-9]/-}"', "fix/#1; it's\n", "#1"),
    ('s=$(echo "$INPUTS_X" | tr -cs a-z0-9 -); "./deploy-$s"', "a/../b", "../b"),
    ('s=$(echo "$INPUTS_X" | tr -c "a-z\\n" -); ssh host "ls $s"', "a", "a\nb"),
    ("echo $((${INPUTS_X//[^a-z0-9]/}))", "1", "a"),
    ('echo $((${INPUTS_X//"[^0-9]"/}))', "1", "a"),
    ('ssh host "ls ${INPUTS_X/[^a-z]/-}"', "a", "a;;b"),
    ("[[ $INPUTS_X =~ ([0-9]+).([0-9]+) ]] && echo $((BASH_REMATCH))", "1.2", "1[2"),
    ('declare -A m; m[$INPUTS_X]=1; for k in "${!m[@]}"; do echo $((k)); done', "1", "a"),
    ("(($(curl -so /dev/null -w '%{http_code}' \"$INPUTS_X\")))", "http://a/$(b)", "-wa"),
    ("(($(curl -o /dev/null -w '%{http_code}' a \"b/$INPUTS_X\")))", "1", "a"),
    ("(($(curl -o /dev/stdout -w '%{http_code}' \"a/$INPUTS_X\")))", "1", "a"),
    ('sed -n 1p "$INPUTS_X" -- a', "a", "-e"),
    ("echo $(($INPUTS.x + 1))", "-12", "b"),
    ("for n in $INPUTS_X; do echo $((n * 2)); done", "1 2\n3\n", "1 b"),
    ("[[ $(echo $INPUTS.x | tr -d ,) -gt 5 ]]", "1,000", "1k"),
    ("[[ ${INPUTS_X:-0} -gt 5 ]]", "", "1-1"),
    ("echo building >& build-$INPUTS.x.log", "v1.2", "$a"),
    ("[ -n $INPUTS_X ]", "two words", "a[1]"),
    ('"./deploy-$INPUTS_X.sh"', "staging", "../a"),
    ('"$INPUTS_X/deploy.sh"', "", "a"),
    ('ssh -i key host "deploy $INPUTS_X"', "feature/é-1.2", "a b"),
    ("ssh host -p 2 deploy \"'$INPUTS_X'\"", "a b", "a'"),
    ('ssh host "$INPUTS_X"', "", "reboot"),
    ('ssh host "cd /srv && sudo -u web $INPUTS_X"', "", "reboot"),
    ('ssh "$INPUTS_X" uptime', "me@host", "-oProxyCommand=a"),
    ('ssh -o "ProxyCommand=$INPUTS_X" host', "", "a"),
    ('ssh host "echo ${INPUTS_X@Q}"', "it's $(a)", "it's\n"),
    ("ssh host bash -s <<E\ndeploy $INPUTS.x\nE", "1.2", "a;b"),
    ('SSH="ssh -i key host"; $SSH "$INPUTS_X"', "", "reboot"),
    ('sudo -u web -i echo "$INPUTS_X"', "a", "$a"),
    ('su web -c "echo $INPUTS_X"', "a", "$a"),
    ('flock lock -c "echo $INPUTS_X"', "a", "$a"),
    ('docker exec web sh -c "echo $INPUTS_X"', "a", "$a"),
    ('some-wrapper --flag bash -lc "echo $INPUTS_X"', "a", "$a"),
    ('echo "echo $INPUTS_X" | at noon', "", "a"),
    ('make publish VERSION="$INPUTS_X"', "1.2 beta", "$(shell a)"),
    ('git -C "$INPUTS_X" ls-remote "$INPUTS_X"', "it's $(a)", "--upload-pack=a"),
    ("git fetch origin $INPUTS_X", "fix/a-1", "a --upload-pack=b"),
    ('rsync -a "$INPUTS_X" host:/srv', "my files", "-ea"),
    ('tar cf a.tar "$INPUTS_X" b', "my files", "-Ia"),
    ('make "$INPUTS_X"', "test", "SHELL=a"),
    ("python3.12 -c \"print('$INPUTS_X')\"", "a b", "a'"),
    ('python3 -c "print($INPUTS_X)"', "1.5", "exit"),
    ("python3 - <<E\n# it's\nprint($INPUTS.x)\nE", "1", "exit"),
    ("node -e 'f()' \"$INPUTS_X\"", "a'$(b)", "--eval=a"),
    ("perl -pe 's/a/b/' \"$INPUTS_X\"", "a.txt", "a|"),
    ('sed -i "s/VERSION/$INPUTS_X/" a', "1.2 beta", "a/e"),
    ('sed "s|PATH|$INPUTS_X|" a', "/a/b", "a|e"),
    ('sed -n "${INPUTS_X}p" a', "3", "ea"),
    ("psql db -c \"select '$INPUTS_X'\"", "a b", "a'"),
    ("sqlite3 db \"select '$INPUTS_X'\"", "a b", "a'"),
    ('PATH="$INPUTS_X:$PATH"', "", "/a"),
    ('for name in ${!INPUTS_@}; do eval "echo ${!name}"; done', "a", "a;b"),
    ('eval "$(cat "$INPUTS_X_FILE")"', "", "a"),
]


def accepts(script, value):
    demands = parse(script, False).demands
    return all(demand.place.plainness.allows(value) for demand in demands)


@pytest.mark.parametrize(("script", "good", "bad"), PLACES)
def test_a_place_takes_what_is_harmless_there(script, good, bad):
    assert accepts(script, good) and not accepts(script, bad)


@pytest.mark.parametrize(
    "script",
    [
        "ssh host 'cat > notes.md' <<< $INPUTS.x",
        'sudo -u web tee notes.md <<< "$INPUTS_X"',
        'python3 report.py "$INPUTS_X"; python3 -m tool --title="$INPUTS_X"',
        "python3 -c 'import sys; print(sys.argv)' \"$INPUTS_X\"",
        "python3 - \"$INPUTS_X\" <<'E'\nprint(1)\nE",
        'PY=${PY:-python3}; "$PY" report.py "$INPUTS_X"',
        'SUDO=sudo; $SUDO tee notes.md <<< "$INPUTS_X"',
        '"$PACK_DIR/bin/post" "$INPUTS_X"; bash "$SCRIPT" "$INPUTS_X"',
        'source .venv/bin/activate; eval "$(ssh-agent)"; post "$INPUTS_X"',
        "echo $INPUTS.x | bun scripts/save.ts",
        'jq -n --arg title "$INPUTS_X" \'{$title}\' | curl -d @- "$URL"',
        'args=(gh pr create --body "$INPUTS_X"); args+=(--draft); "${args[@]}"',
        'post() { echo "$1"; }; retry() { shift; "$@"; }; retry 3 post "$INPUTS_X"',
        '[[ $(stat -c %s "$INPUTS_X") -gt 100 || $(wc -l < "$INPUTS_X") -gt 1 ]]',
        "VERSION=$INPUTS.x make publish",
        'retry() { "$@"; }; retry git commit -m "$INPUTS_X"; git push origin -- "$INPUTS_X"',
        'slug=$(tr -cs a-z0-9 - <<< "$INPUTS_X"); ssh host "mkdir /srv/$slug pr-$slug"',
        'slug=${INPUTS_X//[^a-zA-Z0-9]/-}; sed -i "s/SLUG/$slug/" nginx.conf',
        'IFS=, read -ra a <<< "$INPUTS_X"; for i in "${!a[@]}"; do echo $((i + 1)) "${a[i]}"; done',
        r"[[ $INPUTS_X =~ ^v([0-9]+)\.([0-9]+) ]] && echo $((BASH_REMATCH[2] + 1))",
        '[[ $(curl -s -o /dev/null -w \'%{http_code}\' -d "$INPUTS_X" "$HOOK") -ge 400 ]]',
        'set -euo pipefail; cd "$(dirname "$INPUTS_X")" && ./run.sh "$INPUTS_X" &> log',
    ],
)
def test_ordinary_use_takes_any_text(script):
    assert parse(script, False).demands == ()


# A script, the example that its refusal gives, and the script with that example followed.
FIXES = [
    ('ssh host "ls ${name//[^a-z]/-}"', "pr-$slug", 'ssh host "ls pr-${name//[^a-z]/-}"'),
    ("echo $((name + 1))", "${n//[^0-9]/} + 1", "echo $((${name//[^0-9]/} + 1))"),
    ('(($(jq .n <<< "$name")))', "'.n | tonumber'", """(($(jq '.n | tonumber' <<< "$name")))"""),
    ('sed -n 1p "$name"', "put -- before", 'sed -n 1p -- "$name"'),
    ('"./deploy-$name"', "${name//[^a-zA-Z0-9]/-}", '"./deploy-${name//[^a-zA-Z0-9]/-}"'),
    ('ssh host "ls $name"', "${name@Q}", 'ssh host "ls ${name@Q}"'),
    ('ssh host <<E\nls "$name"\nE', "${name@Q}", "ssh host <<E\nls ${name@Q}\nE"),
    ('ssh host "ls ${name@Q}"', *["""ssh host 'cat > file' <<< "$name\""""] * 2),
    ('bash -c "echo $name"', *["""sh -c 'echo "$1"' _ "$name\""""] * 2),
    ('trap "echo $name" EXIT', *["""trap 'echo "$name"' EXIT"""] * 2),
    ('sed "s/old/$name/"', '"${text//old/"$name"}"', 'echo "${text//old/"$name"}"'),
    ('awk "/$name/"', *["""awk -v name="$name" '{print name}'"""] * 2),
    ("psql -c \"select '$name'\"", *["""psql -v name="$name" <<< "select :'name'\""""] * 2),
    (
        "sqlite3 db \"select '$name'\"",
        "readfile('file')",
        'printf %s "$name" > file; sqlite3 db "select readfile(\'file\')"',
    ),
]


@pytest.mark.parametrize(("script", "example", "mended"), FIXES)
def test_the_fix_that_a_refusal_gives_is_accepted(script, example, mended):
    assert example in parse(f"name=$INPUTS_X; {script}", False).demands[0].hint
    assert accepts(f"name=$INPUTS_X; {mended}", "Don't crash on `$(a)`; fix #1")


def test_a_script_without_values_loads_no_reader():
    code = """
import sys
from archond.workflow.language.bash.template import parse
parse('for i in $(ls); do eval "$i"; done', True)
print([name for name in sys.modules if ".bash." in name])
"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed == "['archond.workflow.language.bash.template']\n"


def scripts_in(data):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        if key in ("bash", "until_bash"):
            yield value
        elif isinstance(value, dict | list):
            yield from scripts_in(value)


@pytest.mark.skipif("ARCHON_TEST_CHECKOUT" not in os.environ, reason="needs a checkout of Archon")
def test_archons_own_workflows_take_any_text():
    files = list(Path(os.environ["ARCHON_TEST_CHECKOUT"], ".archon/workflows").rglob("*.y*ml"))
    documents = [parse_yaml(file.read_text(), where=str(file)) for file in files]
    # With a value added, so that the scripts that have none are read too.
    scripts = [f"{script}\n: $ARGUMENTS" for script in scripts_in(documents)]
    assert len(scripts) > 100
    assert [script for script in scripts if parse(script, False).demands] == []
