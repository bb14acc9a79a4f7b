"""Debian's cron and the imported triggers run one crontab, and must give its jobs the same.

cron and the import run in a mount namespace with their own /etc, spool and mailer. libfaketime
starts cron's clock just before the minute.
"""

import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import tomlkit

from tests.support.programs import need
from tests.support.site import ARCHON, until

ENVIRONMENT = """\
# For everybody.
PATH="/opt/unused:/usr/bin:/bin"
export PROXY='http://proxy.example:3128'
  QUOTED="it's "here""
CUT="before#after"
LITERAL=$HOME/x
API_TOKEN=of-the-machine
"""
CRONTAB = r"""
* * * * * ./record plain
API_TOKEN = 'hunter2 "\ $x'
SPACED =   two  words # and more
EMPTY=""
TILDE=~/bin
PADDED="  in  "
LOGNAME=somebody
CRON_TZ=Asia/Tokyo
* 3 * * * ./record zone
* 12 * * * ./record in-tokyo
MAILTO=ops@example.com
RANDOM_DELAY=5
* * * * * ./record escapes 'a\\b' "c\\\\d" 'e\f' 50\% '\\\%' $TILDE # comment
* * * * * ./record input%one%%50\% off\n \\% two\\ {blank}
* * * * * ./record slash%ends%\
@reboot ./record boot; echo printed
MAILTO=""
PATH=/usr/local/bin:/usr/bin:/bin
HOME={home}/other
SHELL=/bin/bash
API_TOKEN=another-one
* * * * * false; ../record bash {a,b} "$UNSET" $(false | true; echo $?); echo unheard
"""
RECORD = """\
#!/bin/sh
out=$(dirname "$0")/seen/$1
[ -e "$out.env" ] && exit
{ printf '<%s>' "$@"; echo; cat; echo .; } > "$out.given"
cat /proc/$$/environ > "$out.part" && mv "$out.part" "$out.env"
"""
JOBS = ["plain", "zone", "escapes", "input", "slash", "boot", "bash"]
APART = """
set -e
cp /usr/sbin/cron "$ROOT/sbin"
mount --bind "$ROOT/etc" /etc
mount --bind "$ROOT/spool" /var/spool/cron
mount --bind "$ROOT/sbin" /usr/sbin
mount -t tmpfs none /run
exec "$@"
"""


@pytest.fixture
def apart(site):
    """The start of a command line that runs on a machine of the test's own."""
    need("cron")
    if os.geteuid():
        pytest.skip("cron needs root")
    root = site.folder / "machine"
    files = {
        "etc/passwd": f"root:*:0:0::{site.folder}:/bin/sh\n",
        "etc/group": "root:x:0:\n",
        "etc/debian_version": "12\n",
        "etc/timezone": "UTC\n",
        "etc/environment": ENVIRONMENT,
        "etc/default/locale": "LANG=C.UTF-8\n",
        "etc/security/pam_env.conf": "",
        "etc/security/limits.conf": "",
        "sbin/sendmail": f'#!/bin/sh\ncat >> "{site.folder}/mail"\n',
        "spool/crontabs/root": CRONTAB.replace("{home}", str(site.folder)).replace("{blank}", " "),
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
        (root / name).chmod(0o700 if name.startswith("sbin") else 0o600)
    shutil.copytree("/etc/pam.d", root / "etc/pam.d")
    unshare = [need("unshare"), "--mount", "--pid", "--kill-child", "--mount-proc"]
    return ["env", f"ROOT={root}", *unshare, "sh", "-c", APART, "sh"]


def collect(folder):
    until(lambda: all((folder / f"{job}.env").exists() for job in JOBS), what="every job")
    seen = {}
    for path in folder.glob("*.env"):
        variables = dict(each.split("=", 1) for each in path.read_text().split("\0") if each)
        seen[path.stem] = path.with_suffix(".given").read_text(), variables
    return seen


def test_imported_jobs_get_what_cron_gives_them(site, apart):
    home, mail = site.folder, site.folder / "mail"
    for folder in ("seen", "other"):
        (home / folder).mkdir()
    site.write(home / "record", RECORD).chmod(0o755)
    (library,) = Path("/usr/lib").glob("*/faketime/libfaketime.so.1")
    clock = [f"LD_PRELOAD={library}", "FAKETIME=@2027-01-05 02:59:50 x10", "TZ=UTC"]
    with subprocess.Popen([*apart, "env", *clock, "/usr/sbin/cron", "-f"]) as cron:
        try:
            theirs = collect(home / "seen")
            until(lambda: mail.exists() and "printed\n" in mail.read_text())
        finally:
            cron.kill()
    assert "in-tokyo" not in theirs

    importing = [*apart, ARCHON, "import", "crontab", "/var/spool/cron/crontabs/root"]
    said = subprocess.check_output(
        importing, env=site.env | {"TZ": "UTC", "USER": "root"}, text=True
    )
    assert "/etc/environment is copied" in said
    config = tomllib.loads((site.home / "triggers.toml").read_text())
    assert {each["timezone"] for each in config["triggers"]} == {"UTC"}
    for trigger in config["triggers"]:
        # Each job only has to run soon.
        trigger |= {"enabled": trigger["cron"] != "* 12 * * *", "cron": "* * * * * *"}
        trigger.pop("jitter", None)
    (site.home / "triggers.toml").write_text(tomlkit.dumps(config))
    (home / "seen").rename(home / "seen-by-cron")
    (home / "seen").mkdir()
    site.serve(host=None)
    ours = collect(home / "seen")

    for job in JOBS:
        (our_input, our_variables), (their_input, their_variables) = ours[job], theirs[job]
        assert our_input == their_input, job
        for of_the_shell in ("_", "SHLVL"):
            our_variables.pop(of_the_shell, None)
            their_variables.pop(of_the_shell, None)
        assert {name: our_variables.get(name) for name in their_variables} == their_variables, job
        of_any_job = {name for _, variables in theirs.values() for name in variables}
        assert our_variables.keys() & of_any_job == their_variables.keys(), job
    assert "To: ops@example.com" in mail.read_text()
    assert [each.get("notify") for each in config["bindings"]] == ["output"] * 7 + [None]
    assert sum(each.read_text().count("hunter2") for each in site.home.glob("imported/*")) == 1
