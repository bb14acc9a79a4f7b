import re
import subprocess
import sys
from pathlib import Path

import pytest

import archond
from archond.config.credentials import credential_files, credential_variables
from archond.errors import ConfigError
from archond.triggers.file import parse_triggers
from archond.triggers.registry import KINDS

ROOT = Path(archond.__file__).parent.parent
START = "[[bindings]]\nname='b'\ncwd='/'\nrun='true'\n[[triggers]]\nname='t'\nbinding='b'\n"

RELEASED_REVISIONS = {
    "type='schedule'\nevery='15m'": "ed7b7b083a4d44e0",
    "type='schedule'\ncron='@daily'\ntimezone='Europe/Berlin'": "2083830802666386",
    "type='schedule'\nevery='2d'\nat='03:30'": "b36042a017c89d0b",
    "type='poll'\nevery='1m'": "c8d13f9bb0783daf",
    "type='poll'\nevery='1m'\ncommand='date'": "bb252ed743d2abe5",
    "type='poll'\nevery='1m'\nurl='https://example.com/'\nitems=''\nid=['/a','/b']": "3602baa2f7d9",
    "type='watch'\npath='/in'\ninclude=['*.csv']\nignore=['tmp']": "d25ac12e7ab182af",
    "type='webhook'\ncredential={type='env',name='KEY'}": "3e3a36708ad5c56d",
}


@pytest.mark.parametrize(("keys", "revision"), RELEASED_REVISIONS.items())
def test_a_revision_stays_as_it_was_released_so_that_an_upgrade_keeps_progress(keys, revision):
    assert parse_triggers(START + keys, "").trigger("t").revision.startswith(revision)


def test_only_the_registry_imports_a_kind():
    kind = re.compile(rf"archond\.triggers(\.| import .*\b)({'|'.join(KINDS)})\b")
    importers = {
        (path.relative_to(ROOT).as_posix(), found[2])
        for package in ("archond", "actors", "supervisors", "cli")
        for path in (ROOT / package).rglob("*.py")
        for found in kind.finditer(path.read_text())
        if found[2] != path.parent.name
    }
    assert importers == {("archond/triggers/registry.py", name) for name in KINDS}


def test_reading_the_file_loads_no_kinds_machinery():
    code = "import sys, archond.triggers.file; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"trio", "httpx", "pathspec", "psutil"} & set(loaded)
    machinery = re.compile(r"archond\..*\.(loop|results|tree|receiver)")
    assert not [name for name in loaded if machinery.fullmatch(name)]


def test_a_slip_in_the_file_hides_no_credential(bare_home):
    bare_home.create()
    misspelt = "credentail={type='env',name='NEW'}\nmore={login={type='file',path='/key'}}"
    bare_home.triggers.write_text(START + misspelt)
    assert credential_variables(bare_home) == {"NEW"}
    assert credential_files(bare_home) == [Path("/key")]

    bare_home.triggers.write_text(START + misspelt + "}")
    with pytest.raises(ConfigError, match="not valid TOML"):
        credential_variables(bare_home)
    bare_home.last_good_triggers.write_text(START + "credential={type='env',name='OLD'}")
    assert credential_variables(bare_home) == {"OLD"}
    bare_home.triggers.write_text(START + misspelt)
    assert credential_variables(bare_home) == {"OLD", "NEW"}
