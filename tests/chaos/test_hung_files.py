"""A file that never answers, for which a FIFO stands, stops only what needs it."""

import os
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.support.site import SECRET, until
from tests.support.triggers import Sender, define, define_hook, ran, status


def hang(path):
    """Gives what puts the file back. The FIFO is never opened, so its readers wait for good."""
    kept = path.rename(path.with_name(f"{path.name}.kept"))
    os.mkfifo(path, 0o600)
    return lambda: kept.replace(path)


def test_each_fails_its_own_trigger_by_name_and_comes_back(site):
    hook = "--auth", "github", "--credential-env", "HOOK_KEY"
    key, variables = site.write("key", SECRET), site.write("vars.env", "N=1")
    flow = site.write(site.folder / "other/.archon/config.yaml", "docs: {path: manual}")
    site.write(
        site.folder / "other/.archon/workflows/flow.yaml",
        "{name: flow, description: A test., nodes: [{id: only, bash: 'true'}]}",
    )
    define_hook(site, "healthy")
    define(site, "key", "--auth", "github", "--credential-file", key)
    define(site, "variables", *hook, "--env-file", variables, "--retry-delay", "1s")
    site.archon(
        *("trigger", "set", "flow", "--workflow", "flow", "--cwd", site.folder / "other", *hook),
        *("--retry-delay", "1s", "--enable"),
    )
    mend = [hang(flow)]  # A daemon that had read it would go on with its last good version.
    daemon = site.serve()
    sender, process = Sender(daemon), psutil.Process(daemon.process.pid)
    mend += [hang(key), hang(variables)]

    assert [sender.post(name, {}).status_code for name in ("flow", "variables")] == [202, 202]
    assert sender.post("healthy", {}).status_code == 202
    assert ran(site, 1) == ["ran"]
    assert site.sql("SELECT reason FROM requests WHERE status = 'queued' OR reason > ''") in (
        [(None,)],
        [],
    ), "the healthy one had to wait until the hung one was given up"

    stranger = Sender(daemon, secret="not the secret")
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: stranger.post("key", {}).status_code, range(200)))
    assert set(answers) == {503}
    assert process.num_threads() < 30
    assert daemon.http.get(f"{daemon.address('console')}/health").status_code == 200

    views = {view["name"]: view for view in site.json("trigger", "status")["triggers"]}
    assert views["healthy"]["status"] == "active"
    assert f"{key} does not answer" in views["key"]["missing"][0]
    assert f"{flow} does not answer" in views["flow"]["missing"][0]
    assert f"{key} does not answer" in site.archon("doctor", check=False).stdout

    def why(query):
        return until(lambda: site.sql(query))[0][0]

    assert f"{variables} does not answer" in why("SELECT error FROM runs WHERE error > ''")
    assert f"{flow} does not answer" in why("SELECT reason FROM requests WHERE reason > ''")

    for each in mend:
        each()
    assert sender.post("key", {}).status_code == 202
    site.wait_for_runs(4)
    assert daemon.stop() == 0
    assert not daemon.events("actor_failed")


def test_linked_files_of_the_home_are_followed_and_outlasted(site):
    define_hook(site, "hook")
    site.write(site.home / "config.yaml", "maxConcurrentRuns: 3")
    names = ".env", "config.yaml", "triggers.toml"
    dotenv, settings, triggers = (site.folder / f"dotfiles-{name}" for name in names)
    for name, target in zip(names, (dotenv, settings, triggers), strict=True):
        (site.home / name).symlink_to((site.home / name).rename(target))
    daemon = site.serve()

    dotenv.write_text("HOOK_KEY=the secret that follows\n")
    sender = Sender(daemon, secret="the secret that follows")
    until(lambda: sender.post("hook", {}).status_code == 202)
    assert Sender(daemon).post("hook", {}).status_code == 401
    site.wait_for_runs(1)

    mend = [hang(settings), hang(triggers)]
    until(lambda: f"{site.home}/triggers.toml does not answer" in str(daemon.events()))
    assert sender.post("hook", {}).status_code == 202
    site.wait_for_runs(2)
    assert "does not answer" in site.json("trigger", "status")["problem"]

    for each in mend:
        each()
    until(lambda: site.json("trigger", "status")["problem"] is None)
    assert status(site, "hook")["status"] == "active"
    hang(dotenv)
    assert daemon.stop() == 0
