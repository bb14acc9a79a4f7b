"""The manual's examples: each loads, and each command, link and path in it exists."""

import json
import re
import shlex
import tomllib

import asyncclick as click
import pytest
import tomlkit

from archond.config.home import Home
from archond.config.settings import Settings, settings_warnings
from archond.config.yaml import parse_yaml
from archond.triggers.file import parse_triggers
from cli.main import archon
from tests.support.manual import FENCE, PAGES, PROJECT, blocks

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda path: str(path.relative_to(PROJECT)))


def each(*languages):
    return pytest.mark.parametrize("block", list(blocks(*languages)), ids=lambda block: block.where)


@each("toml")
def test_toml_loads_as_triggers(block):
    """A block may show only a trigger's keys, or leave out the bindings that it names."""
    data = tomllib.loads(block.text)
    if data.keys() & {"match", "inputs", "credential"}:
        hook = {"name": "a", "binding": "a", "type": "webhook"}
        data = {"triggers": [hook | {"credential": {"type": "env", "name": "A"}} | data]}
    named = {trigger["binding"] for trigger in data.get("triggers", [])}
    for name in named - {binding["name"] for binding in data.setdefault("bindings", [])}:
        data["bindings"].append({"name": name, "cwd": "/", "run": ":"})
    config = parse_triggers(tomlkit.dumps(data), block.where)
    assert len(config.triggers) == len(data.get("triggers", []))


@each("json")
def test_json_parses(block):
    assert json.loads(f"{{{block.text}}}" if block.text.startswith('"') else block.text)


@each("python")
def test_python_compiles(block):
    without_references = re.sub(r"\$(?=\w+\.output)", "", block.text)
    assert compile(without_references, block.where, "exec")


def yaml_blocks(*, settings):
    """Those with any key of config.yaml, or those of workflows. Another program's are neither."""
    for block in blocks("yaml"):
        data = parse_yaml(block.text, where=block.where)
        if isinstance(data, list) or data.keys() & {"nodes", "when", "id"}:
            yield from () if settings else [block]
        elif settings and data.keys() & {*Settings.__struct_encode_fields__, "public_url"}:
            yield block


@pytest.mark.parametrize("block", list(yaml_blocks(settings=True)), ids=lambda block: block.where)
def test_settings_load_with_no_key_unused(block, tmp_path):
    (tmp_path / "config.yaml").write_text(block.text)
    assert settings_warnings(Home(tmp_path)) == []


def test_workflows_validate(site):
    """A block of nodes gets a workflow around it, and stand-ins for what it refers to."""
    places = {}
    for number, block in enumerate(yaml_blocks(settings=False)):
        data = parse_yaml(block.text, where=block.where)
        if "nodes" not in data:
            nodes = data if isinstance(data, list) else [{"id": "shown", "bash": ":"} | data]
            outer = {
                name
                for name in re.findall(r"\$(\w+)\.output", block.text)
                if not re.search(rf"id: {name}\b", block.text)
            }
            nodes = [node | {"depends_on": [*outer, *node.get("depends_on", [])]} for node in nodes]
            data = {"nodes": [{"id": name, "bash": ":"} for name in outer] + nodes}
            data["inputs"] = {name: {} for name in re.findall(r"\$INPUTS\.(\w+)", block.text)}
            for child in re.findall(r"(?:workflow|include): ([\w-]+)", block.text):
                site.workflow(child, "mutates_checkout: false\nnodes: [{id: a, bash: ':'}]")
        places[f"block-{number}"] = block.where
        text = json.dumps({"description": "."} | data | {"name": f"block-{number}"})
        site.write(f".archon/workflows/block-{number}.yaml", text)
    done = site.archon("validate", "workflows", check=False)
    assert places
    assert done.returncode == 0, f"{done.stdout}\n{places}"
    assert "nknown key" not in done.stdout, f"{done.stdout}\n{places}"


def command_lines(page):
    text = page.read_text()
    inline = re.findall(r"`([^`]+)`", FENCE.sub("", text))
    code = [block.text for block in blocks("sh", "bash", "console", "", pages=[page])]
    for snippet in (*(each.replace("\n", " ") for each in inline), *code):
        start = r"(?:^|[|;&(] *|^\$ |^\w+=\S* )archon +(.*)"
        yield from re.findall(start, snippet.replace("\\\n", " "), re.MULTILINE)
    for snippet in inline:
        if found := re.fullmatch(r"(trigger|workflow) [a-z].*", snippet):
            yield found[0]


def faults(command, words):
    """Follow the words down the groups. `a|b` stands for each of them."""
    context = click.Context(command)
    known = {"--help", "-h"} | {
        name for option in command.params for name in (*option.opts, *option.secondary_opts)
    }
    for position, word in enumerate(words):
        if word in ("|", "||", "&&", "&", ";", "#", ">", ">>", "--"):
            return
        choices = word.strip("[]()").replace("\\|", "|").split("|")
        if choices[0].startswith("-") and choices[0] != "-":
            options = (each.partition("=")[0] for each in choices if each.startswith("-"))
            yield from (f"the option {name}" for name in options if name not in known)
        elif isinstance(command, click.Group) and word[0].islower():
            for name in choices:
                if below := command.get_command(context, name):
                    yield from faults(below, words[position + 1 :])
                else:
                    yield f"the command {name}"
            return


@each_page
def test_commands_and_options_exist(page):
    def words(line):
        try:
            return shlex.split(line)
        except ValueError:
            return line.split()

    wrong = {line: list(faults(archon, words(line))) for line in command_lines(page)}
    assert {line: found for line, found in wrong.items() if found} == {}


def test_a_wrong_command_or_option_would_be_found():
    assert list(faults(archon, ["trigger", "set|sit", "NAME", "[--crom", "LINE]"])) == [
        "the option --crom",
        "the command sit",
    ]


@each_page
def test_links_lead_somewhere(page):
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", FENCE.sub("", path.read_text()), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}

    def is_broken(link):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        return not target.exists() or bool(anchor and anchor not in anchors(target))

    links = re.findall(r"\]\((?!\w+:)([^)]+)\)", FENCE.sub("", page.read_text()))
    assert [link for link in links if is_broken(link)] == []


def missing_paths(text, *, short_ones_too):
    """A short path, such as `journal/runs.py`, may lie anywhere in the source."""
    tops = "archond|actors|supervisors|cli|tests|packaging|examples|docs"
    whole = re.findall(rf"(?<![\w/.~$-])(?:{tops})/[\w./*-]*[\w/*]", text)
    short = re.findall(r"`([\w/*]+(?:/|\.py|\.sql))`", text) if short_ones_too else []

    def exists(path):
        places = [path] if path in whole else [path, *(f"{t}/**/{path}" for t in tops.split("|"))]
        return any(next(PROJECT.glob(place), None) for place in places)

    return sorted({path for path in (*whole, *short) if not exists(path)})


@each_page
def test_paths_in_the_project_exist(page):
    assert missing_paths(page.read_text(), short_ones_too=page.name == "architecture.md") == []


def test_a_wrong_path_would_be_found():
    text = "`cli/main.py`, `cli/gone.py`, `journal/runs.py`, `model/gone/` and `pytest tests/gone`."
    assert missing_paths(text, short_ones_too=True) == ["cli/gone.py", "model/gone/", "tests/gone"]
