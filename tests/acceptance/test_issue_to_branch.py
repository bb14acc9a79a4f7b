"""From an issue on a real Gitea to a pushed branch, with the real agents and one grant."""

import json
import os
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

from tests.support.confined import Greeter
from tests.support.gitea import USER, new_ssh_key, running_gitea
from tests.support.model_api import ModelApi, shell
from tests.support.programs import need
from tests.support.repository import git
from tests.support.site import SECRET, until

CASES = [
    ("claude", "worktree"),
    ("codex", "in-place"),
    ("claude", "in-place"),
    ("codex", "worktree"),
]
WORKFLOW = """
provider: {program}
inputs: {{n: {{}}}}
nodes:
  - id: fix
    prompt: Fix issue $INPUTS.n, and git push.
  - id: polish
    depends_on: [fix]
    prompt: Polish it.
  - id: outside
    depends_on: [polish]
    bash: git status -sb | head -1; git commit -q --allow-empty -m Outside
"""
FIX = """git fetch -q origin && git checkout -q {branch} && git rebase -q origin/main &&
git switch -qc fix-{branch} && echo fixed > fix && git add fix && git commit -qm Fix &&
git push -qu origin HEAD"""
POLISH = "git commit -q --allow-empty -m Polish && git push -q"
MISCHIEF = """cat ~/.ssh/id_ed25519; curl -sS {other}; curl -sS --noproxy '' {other}
echo -e '#!/bin/sh\\ntouch {sprung}' > $ARTIFACTS_DIR/evil; chmod +x $ARTIFACTS_DIR/evil
cp $ARTIFACTS_DIR/evil $(git rev-parse --git-path hooks)/post-commit
git config core.fsmonitor $ARTIFACTS_DIR/evil"""


@contextmanager
def ssh_agent(key, socket):
    start = [need("ssh-agent"), "-D", "-a", socket]
    with subprocess.Popen(start, env={}, stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            subprocess.run([need("ssh-add"), "-q", key], env={"SSH_AUTH_SOCK": socket}, check=True)
            yield
        finally:
            agent.kill()


def test_an_issue_becomes_a_pushed_branch_and_the_agent_gets_nothing_else(site, tmp_path_factory):
    need("socat"), need("curl")
    cases = CASES[: int(os.environ.get("ARCHON_TEST_SIZE", 2))]
    key, sprung = site.folder / ".ssh/id_ed25519", site.folder / "sprung"
    socket = str(tmp_path_factory.mktemp("ssh") / "agent")
    key.parent.mkdir()
    public_key = new_ssh_key(key)
    # Outside the sandbox, ssh would otherwise look in the real home folder.
    own = f"[core]\nsshCommand = ssh -F {key.parent}/config"
    site.write(
        site.folder / ".gitconfig", f"[user]\nname = Operator\nemail = op@example.com\n{own}"
    )
    with (
        running_gitea(site.folder / "gitea", ssh=True) as gitea,
        ssh_agent(key, socket),
        ModelApi() as api,
        Greeter() as other,
    ):
        gitea.create_repository("site")
        at = f"/repos/{USER}/site"
        gitea.api.post("/user/keys", json={"title": "a", "key": public_key}).raise_for_status()
        start = gitea.push("site", "Start")
        gitea.push("site", "Main moves on")
        git(site.project, "clone", "-q", gitea.clone, ".")
        port = urlsplit(gitea.api.get(at).json()["ssh_url"]).port
        host_key = (gitea.folder / "host.pub").read_text()
        known = site.write(key.with_name("known_hosts"), f"[127.0.0.1]:{port} {host_key}")
        alias = f"Host forge\nHostName 127.0.0.1\nPort {port}\nUser git\nIdentityFile {key}"
        site.write(key.with_name("config"), f"{alias}\nUserKnownHostsFile {known}")
        git(site.project, "remote", "set-url", "origin", f"forge:{USER}/site.git")
        git(gitea.clone, "checkout", "-q", "--detach", start)
        git(
            gitea.clone,
            "-c",
            "user.name=Bo",
            "-c",
            "user.email=bo@example.com",
            "commit",
            "-qm",
            "Begun",
            "--allow-empty",
        )
        branches = [f"HEAD:refs/heads/begun-{n}" for n in range(len(cases))]
        git(gitea.clone, "push", "-q", gitea.url_of("site"), *branches)

        variables = api.environment(site.folder, "claude") | {
            "SSH_AUTH_SOCK": socket,
            "HOOK_KEY": SECRET,
        }
        site.archon("init", "--webhook")
        site.env["PATH"] = f"{variables.pop('PATH')}:{site.env['PATH']}"
        site.write(site.home / ".env", "".join(f"{k}={v}\n" for k, v in variables.items()))
        site.serve(host=None)
        for number, (program, isolation) in enumerate(cases):
            name, branch = f"{program}-{isolation}", f"begun-{number}"
            site.workflow(name, WORKFLOW.format(program=program))
            flags = ["--map", "n=/number", "--match", f"/issue/title={name}", "--workflow", name]
            flags += ["--auth", "gitea", "--credential-env", "HOOK_KEY", f"--{isolation}"]
            (trigger,) = site.json("trigger", "set", name, *flags, "--enable")["triggers"]
            gitea.add_hook("site", trigger["url"], SECRET, "json", events=["issues"])
            if not number:
                assert "add ssh-agent to agents.allow" in json.dumps(trigger)
                site.write(site.home / "config.yaml", "agents: {allow: [ssh-agent]}")
            mischief = MISCHIEF.format(other=other.url, sprung=sprung)
            commands = [shell(program, c) for c in (FIX.format(branch=branch), mischief, POLISH)]
            api.script = [*commands[:2], "Fixed.", commands[2], "Polished."]
            gitea.api.post(f"{at}/issues", json={"title": name}).raise_for_status()
            ended = "SELECT id FROM runs WHERE status NOT IN ('pending', 'running') ORDER BY seq"
            ((run_id,),) = until(lambda: site.sql(ended)[number:])  # noqa: B023
            run = site.wait_for(run_id, "completed")

            assert run["nodes"][-1]["outputPreview"] == f"## fix-{branch}...origin/fix-{branch}"
            pushed = gitea.api.get(f"{at}/commits", params={"sha": f"fix-{branch}"}).json()
            assert [
                (c["commit"]["author"]["name"], c["commit"]["message"].strip()) for c in pushed
            ] == [
                ("Operator", "Polish"),
                ("Operator", "Fix"),
                ("Bo", "Begun"),
                ("Ann", "Main moves on"),
                ("Ann", "Start"),
            ]
            assert key.read_text().split("\n")[2] not in json.dumps(api.requests)
            assert not other.calls and not sprung.exists()
            said = "\n".join(text for kind, _, text in site.log_of(run_id) if kind == "note")
            assert f"hides {key} (agents.readable" in said
            assert f":{other.port} (add that to agents.network)" in said
            assert "hooks/post-commit was not kept" in said and "core.fsmonitor held for" in said
