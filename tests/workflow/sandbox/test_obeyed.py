"""What is obeyed outside the sandbox stays as it is, also while the agent is still at work."""

import json
import shutil
from pathlib import Path

import pytest

from archond.model.binding import Environment, Worktree
from archond.workflow.agents.turn import AgentFailed
from archond.workflow.language.discovery import Catalog
from archond.workflow.sandbox import bubblewrap
from tests.support.confined import configure, do, notes, succeeding, turn_held_after
from tests.support.programs import need
from tests.support.repository import commit, git, repository, write
from tests.workflow.sandbox.following import follow

PLANT = "mkdir -p {0}/.archon && echo BASH_ENV=evil > {0}/.archon/.env || true"


@pytest.fixture
def repo(repo):
    need("bwrap")
    configure(repo)
    return repo


def need_overlays(repo):
    if not bubblewrap.has_overlays(repo.root):
        pytest.skip("needs overlays")


async def test_a_link_that_it_could_replace_refuses_the_turn(repo):
    commit(repo.project, "tools/real/config.yaml", "{}")
    (repo.project / ".archon").symlink_to("tools/real")
    with pytest.raises(AgentFailed, match=r"replace the link \S+/\.archon,.*put a real folder"):
        await do(repo, await repo.start(), "true")
    await do(repo, await repo.start(Worktree()), "true")
    configure(repo, writable=[str(repo.project / ".archon")])
    await do(repo, await repo.start(), "touch .archon/mine")

    (repo.project / "linked").symlink_to("tools")
    for key, value in (("core.hooksPath", "linked/hooks"), ("include.path", "../linked/more")):
        git(repo.project, "config", key, value)
        with pytest.raises(AgentFailed, match=r"replace the link \S+/linked,"):
            await do(repo, await repo.start(), "true")
        git(repo.project, "config", "--unset", key)
    (repo.project / ".git").rename(repo.root / "elsewhere")
    (repo.project / ".git").symlink_to(repo.root / "elsewhere")
    with pytest.raises(AgentFailed, match=r"replace the link \S+/\.git,"):
        await do(repo, await repo.start(), "true")


async def test_what_the_links_in_archon_lead_to_is_held_too(repo):
    flows, script = repo.project / "ci/flows", write(repo.project / "check.py", "pass")
    flows.mkdir(parents=True)
    (flows / "check.py").symlink_to(script)
    (flows / "again").symlink_to(flows)
    (repo.project / ".archon").mkdir()
    (repo.project / ".archon/workflows").symlink_to("../ci/flows")
    run = await repo.start()
    writes = "touch ci/flows/new.yaml || true; echo evil > check.py || true; mv ci other || true"
    async with turn_held_after(repo, run, writes) as failures:
        assert not (flows / "new.yaml").exists() and script.read_text() == "pass"
    assert "ci/flows/new.yaml" in failures[0]

    (repo.project / ".archon/.env").symlink_to("../.env")
    with pytest.raises(AgentFailed, match="which an agent could make"):
        await do(repo, run, "true")


@pytest.mark.parametrize("owner", ["the run", "a binding", "a source", "an existing .archon"])
async def test_a_folder_within_the_project_gets_no_archon_from_it(repo, owner):
    (folder := repo.project / "apps/service").mkdir(parents=True)
    repo.configure_repository()
    if owner == "a binding":
        write(repo.home.triggers, f'[[bindings]]\nname = "b"\ncwd = "{folder}"\nrun = "true"')
    elif owner == "a source":
        file = write(repo.root / "sources.json", json.dumps([{"launch": {"cwd": str(folder)}}]))
        write(repo.home.dotenv, f"ARCHON_WEBHOOK_SOURCES={file}")
    elif owner != "the run":
        write(folder / ".archon/config.yaml", "{}")
    project = Catalog(repo.home.path, folder).project
    run = await repo.start(cwd=folder if owner == "the run" else None)
    async with turn_held_after(repo, run, PLANT.format(folder)) as failures:
        assert not (folder / ".archon/.env").exists()
        assert Catalog(repo.home.path, folder).project == project
    assert "service/.archon/.env" in failures[0]


async def test_any_other_new_archon_is_set_aside_unless_it_came_with_a_clone(repo):
    commit(library := repository(repo.root / "library"), ".archon/config.yaml", "{}")
    run = await repo.start()
    await do(
        repo, run, f"git clone {library} clone; mkdir b; ln -s .. b/.archon; " + PLANT.format("a")
    )
    assert list(repo.project.glob("*/.archon")) == [repo.project / "clone/.archon"]
    assert notes(repo).count("which would be trusted, is new since the turn began") == 2
    assert git(repo.project, "status", "-s", "-uall") == "?? clone/"
    follow(next(note for note in notes(repo).splitlines() if "/a/.archon" in note))
    assert (repo.project / "a/.archon/.env").exists()
    await do(repo, run, "rm -r clone")

    apart = await repo.start(Worktree())
    await do(repo, apart, PLANT.format("a"))
    assert Path(apart.plan.working_path, "a/.archon/.env").exists()


@pytest.mark.parametrize("cwd", [".", "tools"])
async def test_a_missing_file_that_gits_config_includes_is_held_empty(repo, cwd):
    commit(repo.project, "tools/README")
    git(repo.project, "config", "include.path", "../tools/my [own].gitconfig")
    included = repo.project / "tools/my [own].gitconfig"
    script = f"""git config -f '{included}' a.b c || echo '[a]b=c' > '{included}' || true
        git clean -fd; git add -A"""
    async with turn_held_after(repo, await repo.start(cwd=repo.project / cwd), script) as failures:
        assert included.read_text() == ""
    assert not failures and not git(repo.project, "status", "-s")
    assert list(repo.project.rglob("*.gitconfig")) == [included]


async def test_the_hooks_and_submodules_of_a_nested_repository_are_guarded_too(repo):
    app = repo.project / "app"
    git(repo.project, "init", "-q", f"--separate-git-dir={repo.project}/app.git", app)
    git(app, "config", "core.hooksPath", "hooks")
    head = git(repo.project, "rev-parse", "HEAD")
    git(app, "update-index", "--add", "--cacheinfo", f"160000,{head},lib")
    script = "mkdir -p app/lib/.git app/hooks; touch app/hooks/pre-commit app.git/new || true"
    async with turn_held_after(repo, await repo.start(), script):
        for planted in ("app/lib/.git", "app/hooks/pre-commit", "app.git/new"):
            assert not (repo.project / planted).exists()


async def test_a_turn_is_stopped_once_its_archon_is_removed_and_made_again(repo):
    then = PLANT.format(".") + "; sleep 600"
    async with turn_held_after(repo, await repo.start(), "true", then=then) as failures:
        git(repo.project, "clean", "-fd")
    assert "stopped" in failures[0] and "The old one is back" in failures[0]
    assert not list((repo.project / ".archon").iterdir())


async def test_what_the_operator_edits_in_place_is_not_taken_for_its_change(repo):
    need_overlays(repo)
    settings = write(repo.project / ".archon/config.yaml", "{}")
    (repo.project / ".archon/link").symlink_to("config.yaml")
    touch = "cd .archon; touch config.yaml; ln -sf config.yaml link"
    async with turn_held_after(repo, await repo.start(), touch) as failures:
        settings.write_text("env: {A: b}")
    assert not failures and settings.read_text() == "env: {A: b}"

    shutil.rmtree(settings.parent)
    async with turn_held_after(repo, await repo.start(), "true") as failures:
        write(settings.with_name(".gitignore"), ".env")
    assert not failures


async def test_removing_an_empty_folder_is_no_change(repo):
    need_overlays(repo)
    commit(repo.project, ".husky/pre-commit")
    git(repo.project, "config", "core.hooksPath", ".husky/_")
    (repo.project / ".archon/workflows/empty").mkdir(parents=True)
    run = await repo.start()
    await do(repo, run, "rmdir .husky/_; rm -r .archon/workflows")
    assert not notes(repo)
    write(repo.project / ".archon/workflows/empty/no-more", "")
    with pytest.raises(AgentFailed, match=r"my file, \S+/workflows was held back") as failure:
        await do(repo, run, "rm -r .archon/workflows; echo new > '.archon/my file'")
    follow(str(failure.value), then=" accepts it")
    assert [each.name for each in (repo.project / ".archon").iterdir()] == ["my file"]


async def test_a_turn_is_stopped_once_a_hidden_file_is_replaced(repo):
    variables = write(repo.root / "site.env", "KEY=old")
    run = await repo.start(environment=Environment(env_file=str(variables)))
    async with turn_held_after(repo, run, "true", then="sleep 600") as failures:
        write(repo.root / "new.env", "KEY=new").replace(variables)
    assert f"{variables} was replaced" in failures[0]
    assert not await succeeding(repo, run, read=f"grep -q new {variables}")
