"""A stand-in for `claude -p` whose prompt is `NAME PRICE [FILE]`. It waits for that file.

With the price `broken` it exits at once, and with `crash` once it has said something.
"""

_PROGRAM = r"""#!/bin/bash
read -r name price gate
for word; do [[ $word == --max-budget-usd=* ]] && allowance=${word#*=}; done
echo "$name ${allowance-inf}" >> turns
[ "$price" = broken ] && exit 1
echo '{"type": "assistant", "message": {"content": [{"type": "text", "text": "done"}]}}'
[ "$price" = crash ] && exit 1
until [ -e "${gate:-.}" ]; do sleep 0.02; done
echo '{"type": "result", "subtype": "success", "session_id": "s", "total_cost_usd": '$price'}'
"""


def install(folder):
    """Give the keys of config.yaml that make it the provider `claude`."""
    program = folder / "priced-claude"
    program.write_text(_PROGRAM)
    program.chmod(0o755)
    return {
        "agents": {"confine": False},
        "assistants": {"claude": {"claudeBinaryPath": str(program)}},
    }


def turns(project):
    """Each turn that has begun, with the most that it was allowed to spend."""
    lines = (project / "turns").read_text().splitlines() if (project / "turns").exists() else []
    return [(name, float(usd)) for name, usd in map(str.split, lines)]
