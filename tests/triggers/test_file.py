import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from archond.config.home import Home
from archond.config.secrets import secrets_of, withheld_names
from archond.errors import ConfigError
from archond.model.secret import FileCredential
from archond.triggers.editing import Draft
from archond.triggers.file import parse_triggers, read_triggers

BINDING = '[[bindings]]\nname = "job"\ncwd = "/srv"\nrun = "true"\n'
TRIGGER = f'{BINDING}[[triggers]]\nname = "t"\nbinding = "job"\n'
SCHEDULE, POLL, WATCH, HOOK = (
    f'{TRIGGER}type = "{kind}"\n' for kind in ("schedule", "poll", "watch", "webhook")
)
SIGNED = HOOK + 'credential = { type = "env", name = "KEY" }\n'

COMMENTED = '''\
# My lab
host = "lab"  # not the hostname

# The job
[[bindings]]
name = "job"
cwd = "/srv"
run = """
cat <<END
[[triggers]]
name = "first"
END
# done"""

# First
[[triggers]]
name = "first"   # keep me
binding = "job"
type = "schedule"
every = '1h'     # often

# Second
[[triggers]]
name = "second"
binding = "job"
type = "watch"
path = "/srv"
[triggers.inputs]
files = "/paths"
# The end
'''


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hots = 'a'", "unknown key 'hots' .did you mean 'host'"),
        ("host = ", "not valid TOML.*line 1|end of document"),
        ("[webhook]\nenabled = true", r"\[webhook\]: unknown key 'enabled'.*'enable'"),
        ("[webhook]\nbind = '0.0.0.0'", "add allow_remote = true"),
        ("[retention]\ndays = 0", r"\[retention\].*days"),
        (BINDING + BINDING, "binding 'job' is defined twice"),
        (BINDING + "workflow = 'w'", "either `workflow` or `run`"),
        (BINDING.replace("/srv", "srv"), "cwd = 'srv' must be an absolute path"),
        (BINDING + "resource = 'provider:x'", "reserved prefix"),
        (BINDING + "inputs = { n = nan }", "nan is not a number"),
        (BINDING + "env = { DB_PASSWORD = 'hunter2' }", "env.DB_PASSWORD is a secret.*env_file"),
        (
            f"{BINDING}resource = 'r'\n{BINDING.replace('job', 'two')}resource = 'r'\ncapacity = 2",
            "different capacities",
        ),
        (TRIGGER, "trigger 't': `type` must be one of schedule, poll, watch, webhook"),
        (SCHEDULE, "either `cron`, or `every`"),
        (SCHEDULE + "every = '1h30'", "every = '1h30' is not a duration"),
        (SCHEDULE + "every = '500ms'", "must be from 1s"),
        (SCHEDULE + "every = '1h'\nat = '03:30'", "whole days"),
        (SCHEDULE + "every = '1d'\nat = '24:00'", "not a time of day"),
        (SCHEDULE + "cron = '61 * * * *'", "Bad minute"),
        (SCHEDULE + "cron = '@boot'", "@daily"),
        (SCHEDULE + "cron = '@daily'\ntimezone = 'Berln'", "try 'Europe/Berlin'"),
        (SCHEDULE + "cron = '@daily'\ntimezone = '../etc'", "is not a zone"),
        (SCHEDULE + "cron = '@daily'\npath = '/srv'", "unknown key 'path'"),
        (SCHEDULE.replace('binding = "job"', 'binding = "jb"') + "every = '1h'", "mean 'job'"),
        (SCHEDULE.replace("run =", "per = 'x'\nrun =") + "every = '1h'", "nothing gives"),
        (POLL + "every = '1m'\nmax_backoff = '1s'", "max_backoff = '1s' must be from 1m"),
        (POLL + "every = '1m'\nurl = 'https://me:hunter2@host/'", "holds a password"),
        (POLL + "every = '1m'\nurl = 'file:///etc'", "must start with http"),
        (POLL + "every = '1m'\ncommand = 'ls'\nitems = ''", "`items` needs `id`"),
        (POLL + "every = '1m'\nitems = ''\nid = ''\nformat = 'text'", "`items` points into JSON"),
        (SCHEDULE + "every = '1h'\ninputs = { n = '/now' }", "no '/now', only /time, /missed"),
        (WATCH + "path = '/in'\ninputs = { n = '/path' }", "no '/path', only /root, /paths"),
        (WATCH + "path = 'in'", "path = 'in' must be an absolute path"),
        (
            SIGNED + "auth = 'hunter2'",
            "`auth` must be one of hmac-sha256, token, basic, url, github",
        ),
        (HOOK, "needs a secret"),
        (HOOK + "secret = 'hunter2'", "`secret` holds a secret.*credential"),
        (HOOK + "credential = 'hunter2'", "`credential` holds a secret"),
        (HOOK + "credential = { type = 'env', name = 'whsec_hunter2' }", "name of a variable"),
        (SIGNED + "auth = 'github'\nheader = 'X'", "sets `header`"),
        (SIGNED + "match = { ref = 'main' }", "'ref' is not a JSON Pointer"),
    ],
)
def test_a_mistake_is_refused_by_name_and_shows_no_secret(text, message):
    with pytest.raises(ConfigError, match=message) as raised:
        parse_triggers(text, "triggers.toml")
    assert str(raised.value).startswith("triggers.toml")
    assert "hunter2" not in str(raised.value)


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    home = Home(tmp_path)
    home.triggers.write_text(SIGNED, encoding="utf-8-sig", newline="\r\n")
    assert read_triggers(home) == parse_triggers(SIGNED, "")
    assert not read_triggers(home).trigger("t").enabled
    assert "KEY" in withheld_names(home)
    (key := tmp_path / "key").write_text("new\n\nold\n", encoding="utf-8-sig", newline="\r\n")
    assert secrets_of(home, FileCredential(str(key))) == ["new", "old"]


def test_a_literal_input_keeps_its_digits():
    config = parse_triggers(BINDING + "inputs = { price = +1_000.10 }", "")
    assert bytes(config.bindings["job"].inputs["price"]) == b"1000.10"


def edited(folder, text, edit):
    home = Home(folder)
    home.triggers.write_text(text)
    edit(draft := Draft(home))
    draft.save()
    return home.triggers.read_text()


def test_an_edit_changes_only_its_own_lines(tmp_path):
    def edit(draft):
        draft.set("triggers", "first", {"every": "1d", "enabled": True})
        draft.set("triggers", "second", {"enabled": True, "inputs": None})
        draft.set_top({"path": "/bin"})
        draft.set_in("webhook", {"enable": True})

    expected = (
        COMMENTED.replace("'1h'     # often\n", "'1d'     # often\nenabled = true\n")
        .replace('[triggers.inputs]\nfiles = "/paths"\n', "enabled = true\n")
        .replace("hostname\n", 'hostname\npath = "/bin"\n')
    )
    assert edited(tmp_path, COMMENTED, edit) == expected + "\n[webhook]\nenable = true\n"


def test_removing_a_table_leaves_the_next_ones_comment(tmp_path):
    text = edited(tmp_path, COMMENTED, lambda draft: draft.remove("triggers", "first"))
    assert list(parse_triggers(text, "").triggers) == ["second"]
    assert "# Second\n[[triggers]]" in text
    assert text.startswith(COMMENTED[: COMMENTED.index("# First")])


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(command=st.text(st.sampled_from("\"'\\#\n\r\t\x1b\x7f é[]=a"), min_size=1))
def test_any_text_comes_back_as_it_was_set(tmp_path_factory, command):
    def edit(draft):
        draft.set("bindings", "job", {"run": command, "env": {"A": command}})
        draft.set("triggers", "first", {"every": command})
        draft.set("triggers", "second", {"enabled": True, "inputs": {"a": "/root"}})

    data = tomllib.loads(edited(tmp_path_factory.mktemp("home"), COMMENTED, edit))
    assert data["bindings"][0]["run"] == data["bindings"][0]["env"]["A"] == command
    assert data["triggers"][0]["every"] == command
    assert (data["triggers"][1]["enabled"], data["triggers"][1]["inputs"]) == (True, {"a": "/root"})


def test_a_hand_edit_made_meanwhile_is_not_overwritten(tmp_path):
    def edit(draft):
        draft.remove("triggers", "first")
        Home(tmp_path).triggers.write_text("# mine")

    assert edited(tmp_path, COMMENTED, edit) == "# mine"


def test_inline_tables_are_left_for_the_hand(tmp_path):
    text = 'bindings = [{ name = "job", cwd = "/", run = "true" }]\n'
    with pytest.raises(ConfigError, match="written inline"):
        edited(tmp_path, text, lambda draft: draft.set("bindings", "job", {"cwd": "/srv"}))
