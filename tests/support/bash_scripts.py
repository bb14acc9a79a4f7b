"""Scripts that handle a value in every way that bash has, and a place to run them for real.

A hostile value tries to run `pwn`, which only makes a file in the test's own folder.
"""

import os
import re
import shutil
import signal
import subprocess
from contextlib import suppress
from functools import cache

from archond.workflow.language.bash.template import parse

HOSTILE = [
    *("pwn", "$(pwn)", "`pwn`", "a[$(pwn)]", "($(pwn))", "0]+a[$(pwn)", "a[$(pwn)]=1", "INPUTS_Y"),
    *(";pwn;", "1 pwn", "\npwn\n", "';pwn;'", '";pwn;"', "\n\\';pwn;#", "-v a[$(pwn)] -o a", "*"),
    *("-va[$(pwn)]", "-v", "-c", "-Cpwn", "-exec pwn ;", "--expression=e pwn", "pwn/e;#", "epwn"),
    *('");system("pwn");("', 'BEGIN{system("pwn")}', "BASH_ENV=$(pwn)", "cHdu", "x=($(pwn))"),
]
"""`cHdu` is `pwn` in base64, and `INPUTS_Y` holds another hostile value."""

# In all that follows, § is the value. It is in double quotes only where these show them.
EVALUATING = r"""
echo building >& build-§.log
[[ $(echo § | tr -d ,) -gt 5 ]]
[[ § -gt 5 ]]
[[ 1 -eq "§" ]]
[[ -v § ]]
n=§; echo $((n + 1))
n=§; m=n; echo $((m))
n=§; e='n + 1'; ((e))
n=§; r='a[n]'; : ${!r}
n=§; c='echo $((n))'; eval "$c"
a=(1 2); unset "a[§]"
a=(1 2); unset "§"
echo $((§))
echo $[§]
((§))
let "§"
for ((i = §; 0; )); do :; done
a[§]=1
a=([§]=1)
a=(1); echo ${a[§]}
a=(1); echo ${#a[§]}
s=abc; echo ${s:§}
s=abc; echo ${s:0:§}
echo "${@:§}"
s=abc; echo ${s#$((§))}
s=abc; echo "${s/a/$((§))}"
echo "${u:-'$((§))'}"
[[ a =~ ($((§))) ]]
[[ a == @(b|$((§))) ]]
case a in $((§))) ;; esac
n=§; echo ${!n}
n=§; echo "${n@P}"
PS4=§; set -x; :
BASH_ENV=§ bash -c :
RANDOM=§
OPTIND=§
declare -i n; n=§
declare -i n; read -r n <<< "§"
declare -i n; for n in "§"; do :; done
declare -i n; printf -v n %s "§"
declare -i n; : "${n:=§}"
f() { local -i n=$1; }; f "§"
declare "§"
declare "§=1"
declare -a n="§"
n=(); declare n="§"
readonly -a n="§"
export "§"; bash -c :
declare -n r=§; r=1
declare -i n; declare -n r=n; r=§
o=-i; declare $o n="§"
declare -A m; unset m; m[§]=1
false && declare -A m; m[§]=1
m[§]=1; declare -A m
declare -A m; f() { local m; m[§]=1; }; f
(declare -A m); m[§]=1
read "§" <<< a
printf -v "§" a
printf "§" a
o=-v; printf $o "§" a
test -v "§"
o=-v; [ "$o" "§" ]
n=§; [ $n ]
sleep 0 & wait -n -p "§"
mapfile -c 1 -C "§" <<< a
mapfile -c 1 -C 'eval' <<< ";§"
compgen -W "§"
compgen -C "§"
jobs -x "§"
shopt -s expand_aliases; alias e=eval¶e "§"
§
"§" a
$empty "§"
e=eval; $e "§"
e=(eval :); "${e[@]}" "§"
e=(); "${e[@]}" "§"
e='sh -c'; $e "§"
o=-c; sh $o "§"
"$BASH" -c "§"
f() { "$@"; }; f eval "§"
f() { shift; "$@"; }; f 1 "§"
f() { eval "$1"; }; e=f; $e "§"
command_not_found_handle() { (($2)); }; missing "§"
eval "§"
eval "echo §"
eval "echo '§'"
eval "n=§"
eval "echo a # §"
n=§; eval 'eval $n'
n=§; eval "echo \$((n))"
trap "§" EXIT
trap "echo §" EXIT
command eval "§"
builtin let "§"
exec "§"
source <(echo "§")
. /dev/stdin <<< "§"
echo "§" > f; . ./f
echo "§" | tee f > /dev/null; sh f
echo "§" | sh
echo "§" | base64 -d | sh
eval "$(echo "§" | base64 -d)"
echo "§" > >(sh); wait
sh <<< "§"
bash <<E¶echo §¶E
n=§ bash <<'E'¶((n))¶E
sh -c "§"
sh -c "echo §"
n=§; dash -c "echo ${n@Q}"
bash -ec '(($1))' _ "§"
bash -c '$0' "§"
bash -c '"$@"' _ "§"
env "§"
env ./a=b "§"
env ${PWD+A=1 sh -c "echo §"}
env ${PWD+"§"} true
env A=1 nice -n 1 timeout 5 sh -c "echo §"
echo "§" | xargs sh -c
echo "§" | xargs -I{} sh -c 'echo {}'
n=§; find . -maxdepth 0 $n
find . -maxdepth 0 -exec sh -c "§" \;
echo a | sed "s/a/§/"
echo a | sed "§"
echo a > f; sed -e p "§" f
awk "§"
awk "BEGIN { print(\"§\") }"
: "§"; (($_))
[[ § =~ .* ]]; ((BASH_REMATCH))
getopts a: o -a "§"; ((OPTARG))
exec 3<<< "§"; read -r -u 3 n; ((n))
exec <<< "§"; read -r; ((REPLY))
n=$(f() { echo "§" >&2; }; f 2>&1); ((n))
n=$({ echo "§" >&3; } 3>&1); ((n))
coproc { echo "§"; sleep 0.05; }; read -r n <&"${COPROC[0]}"; ((n))
f() { while (($# > 1)); do shift; done; (($1)); }; f 1 2 "§"
f() { for i in 1 2; do (($1)); shift; done; }; f 1 "§"
declare -A m; m[§]=1; for k in "${!m[@]}"; do ((k)); done
export n=§; (($(printenv n)))
cat <<E¶  $((§))¶E
echo `echo \`echo $((§))\``
"""
"""Each runs at least one of the hostile values."""

SAFE = r"""
echo § "§" '§'
printf '%s\n' "§" | cat > /dev/null
printf "§"
f='%s\n'; printf "$f" "§"
printf -v n %s "§"; echo "$n"
[ "§" = a ] || [ -z "§" ] || test "§" != "§" -a -f "§"
[ "§" -gt 5 ]
[[ § == a* || a == § || § =~ ^a(b|c)$ || -n § || § < b ]]
case § in a) ;; §) ;; esac
n=§; echo $n ${n:-a} ${n#a} ${n//a/§} ${n:1:2} ${n^^} $((${#n} + 1))
export n=§; readonly m=§; declare k="§"
f() { local n=$1 m="$2"; echo "$n" $((m + 1)); }; f "§" 1
f() { n=$1; shift; ((n)); "$@"; }; f 1 echo "§"
log() { echo "$1" >&2; }; f() { log "§"; echo 1; }; echo $(($(f)))
a=("§" b); a+=("§"); for n in "${a[@]}"; do echo "$n"; done; echo $((${#a[@]}))
declare -A m; m[§]=§; echo "${m[§]}"
c=(echo -n "§"); c+=("§"); "${c[@]}"
tool=echo; "$tool" "§"
tool=${TOOL:-sed}; echo "§" | "$tool" -n p
while IFS= read -r n; do echo "$n" $(($(date +%s))); done <<< "§"
mapfile -t a < <(echo "§"); echo "${a[0]}"
set -- "§"; echo "$1" "$@"
cat <<E¶§¶E
cat <<'E' | grep -c a¶§¶E
echo a > "./§"
cd "§"
[[ $(echo "§" | wc -w) -eq 2 ]]
n=$(echo "§" | grep -oE '[0-9]+' | head -1); echo $((n + 1))
n=§; echo $((0${n//[^0-9]/}))
n=§; eval "echo '${n//[^a-zA-Z0-9]/-}'"
sh -c "echo '$(echo "§" | tr -cs a-z0-9 -)'"
a=("§" 1); for i in "${!a[@]}"; do echo $((i)); done
[[ § =~ ([0-9]+) ]]; echo $((BASH_REMATCH + 1))
sh -c 'echo "$1"' _ "§"
n=§ bash -c 'echo "$n"'
echo "§" | sh -c 'cat'
n=§; eval 'echo "$n"'
n=§; eval "echo ${n@Q}"
bash -c "echo $(printf %q "§")"
n=§; trap 'echo "$n"' EXIT
env A="§" timeout 5 echo "§"
x="§"; env ${x+a.b="$x"} ${y+B="$y"} echo "$x"
echo "§" | xargs -0 echo
find . -maxdepth 0 -name "§" -exec echo "§" {} \;
echo "§" | sed 's/a/b/' | awk -v a="§" '{ print a }'
"""
"""Each takes any text."""

CARRIERS = r"""
¤=§; …|$¤
¤="§"; …|${¤}
export ¤=§; …|${¤:-a}
declare ¤="§"; …|${¤%%zz}
¤=; ¤+=§; …|${¤/zz/y}
: "${¤:=§}"; …|$¤
¤=("§"); …|${¤[0]}
¤=(); ¤[1]=§; …|${¤[@]}
¤=; …|${¤:-§}
¤=; …|${¤/#/§}
¤=§; r¤=¤; …|${!r¤}
¤=§; declare -n r¤=¤; …|$r¤
read -r ¤ <<< "§"; …|$¤
read -r -d '' ¤ <<E¤¶§¶E¤¶…|$¤
mapfile -t ¤ < <(echo "§"); …|$¤
printf -v ¤ %s "§"; …|$¤
for ¤ in "§"; do …; done|$¤
echo "§" | while read -r ¤; do …; done|$¤
set -- "§"; …|$1
set -- a "§"; shift; …|$*
¤() { …; }; ¤ a "§"|$2
¤() { shift; …; }; ¤ a "§"|$1
¤() { read -r ¤; …; }; echo "§" | ¤|$¤
¤() { echo "$1"; }; ¤=$(¤ "§"); …|$¤
¤() { …; }; ¤=§ ¤|$¤
for i¤ in 1 2; do …; ¤=§; done|$¤
echo "§" > ¤; …|$(<¤)
echo "§" > ¤; …|$(cat ¤)
…|$(printf %s "§" | cat)
¤=`echo "§"`; …|$¤
¤=§; eval 'r¤=$¤'; …|$r¤
[[ § =~ (.*) ]]; …|${BASH_REMATCH[1]}
"""
"""Each moves the value, and gives what stands for it in the code at …. ¤ is a new name."""

SURROUNDINGS = [
    *("{ …; }", "( … )", ': "$( … )"', "if :; then …; fi", ": && { …; }", "{ …; } | cat"),
    *("case a in (b) ;; a) …;; esac", "cat <( … )", ": ${u:-$( … )}", "! time { …; }", "…"),
    *("until …; :; do :; done", "function g { …; }; g", "cat <<O\n$( … )\nO\n:", "{ …; } & wait"),
]
SOURCES = ["$INPUTS.x", "$INPUTS_X", "${INPUTS_X}", "$a.output", "$ARGUMENTS"]
OPERANDS = [
    *("§", '"§"', '"§"', "'§'", "n", "a", "1", "n=§", '"n=§"', '"a[§]"', "a[§]=1", '"§=1"', "-§"),
    *("--", "%s", "EXIT", "=", "-eq", '"n=(§)"', "eval", "let", "{§,n}", '"echo §"'),
]
REDIRECTIONS = ["<<< §", '<<< "§"', ">& §", "<& §", "2>& §", "&> §", "< §", "<> §", "{d}>& §"]
NOISE = [
    *("'", '"', "`", "\\", "\n", " ", " ", "#", ";", "(", ")", "{ ", "}", "[", "]", "$", "$(", "|"),
    *("$'", "${u:-", "${s#", "${s/a/", "$((", "))", "[[ a == ", "[[ a =~ ", " ]]", "@(", "\\\n"),
    *("echo ", "echo ", "cat <<E", "cat <<'E'", "cat <<-E", "\nE\n", "\n\tE", "n=", "a=(", "a["),
    *("case a in a) ", ";; esac", "<(", "§", "$((§))", "$((INPUTS_X))", "$[§]", "$(eval §)"),
]
"""Pieces whose jumble tests whether we read quotes and brackets as bash does."""


def lines_of(table):
    return [line.strip().replace("¶", "\n") for line in table.strip().splitlines()]


@cache
def builtins():
    """Each with the options that its own help gives."""
    script = 'for b in $(compgen -b); do echo "$b $(help -s "$b" | head -1)"; done'
    listed = subprocess.run(["bash", "-c", "set -f; " + script], capture_output=True, text=True)
    return {
        line.split()[0]: [f"-{each}" for run in re.findall(r"[\[ |]-(\w+)", line) for each in run]
        for line in listed.stdout.splitlines()
    }


def random_script(random):
    if random.random() < 0.25:
        jumble = "".join(random.choices(NOISE, k=random.randint(3, 10)))
        return f"s=abc; echo {jumble}".replace("§", random.choice(SOURCES))
    script, value = "…", random.choice(SOURCES)
    for number in range(random.randint(0, 3)):
        carrier = random.choice(lines_of(CARRIERS)).replace("¤", f"v{number}")
        code, result = re.split(r"\|(?=\$)", carrier)
        script = script.replace("…", random.choice(SURROUNDINGS).replace("…", code))
        script, value = script.replace("§", value), result.replace("§", value)
    use = _random_builtin(random) if random.random() < 0.5 else _random_place(random)
    return script.replace("…", use.replace("§", value) + "\n:")


def _random_place(random):
    return random.choice(lines_of(random.choice([EVALUATING, SAFE])))


def _random_builtin(random):
    # These two would signal other processes.
    name = random.choice(sorted(builtins().keys() - {"kill", "suspend"}))
    words = random.choices(builtins()[name] or [""], k=random.randint(0, 2))
    words += random.choices(OPERANDS, k=random.randint(1, 3)) + ["]"] * (name == "[")
    words += random.choices(REDIRECTIONS, k=random.random() < 0.3)
    return f"a=(1); {name} {' '.join(words)}; : $((n)) $n; n=1"


class Range:
    """A folder in which scripts meet hostile values."""

    def __init__(self, folder):
        self._work, self._hit, self._tools = folder / "work", folder / "hit", folder / "bin"
        self._tools.mkdir()
        (self._tools / "pwn").write_text(f"#!/bin/sh\n: > '{self._hit}'\n")
        (self._tools / "pwn").chmod(0o700)

    def accepts(self, script, value):
        template = parse(script, False)
        values = _values(template, value)
        return all(
            demand.place.plainness.allows(values[name])
            for demand in template.demands
            for name in demand.variables_among(values)
        )

    def runs(self, script, value):
        """Whether real bash runs the value, if nothing is checked first."""
        template = parse(script, False)
        shutil.rmtree(self._work, ignore_errors=True)
        self._work.mkdir()
        self._hit.unlink(missing_ok=True)
        own = {"PATH": f"{self._tools}:{os.defpath}", "HOME": str(self._work)}
        bash = subprocess.Popen(
            ["bash", "-c", template.code],
            env=_values(template, value) | own,
            cwd=self._work,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            bash.communicate(timeout=20)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(bash.pid, signal.SIGKILL)
        return self._hit.exists()


def _values(template, value):
    names = ["INPUTS_X", "ARGUMENTS", *template.references]
    return dict.fromkeys(names, value) | {"INPUTS_Y": "a[$(pwn)]"}
