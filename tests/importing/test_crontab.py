import json
import subprocess
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from archond.importing.crontab import Account, read_crontab, split_input

ANN = Account("ann", "/home/ann", "Europe/Berlin")


def entries(text, *, has_users=False):
    return list(read_crontab(text, ANN, has_users=has_users))


@pytest.mark.parametrize(
    ("written", "command", "stdin"),
    [
        ("date", "date", ""),
        (r"date +\%s", "date +%s", ""),
        ("mail joe%Joe,%%Where are your kids?%", "mail joe", "Joe,\n\nWhere are your kids?\n"),
        (r"cat%50\% off\n", "cat", "50% off\\n\n"),
        (r"echo \\%in", "echo \\\\", "in\n"),
        ("cat%", "cat", ""),
        ("echo a # not a comment", "echo a # not a comment", ""),
    ],
)
def test_percent_signs_mean_what_they_do_to_cron(written, command, stdin):
    assert split_input(written) == (command, stdin)


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\n\\")))
def test_any_input_reaches_the_command_as_it_was_written(text):
    (entry,) = entries("@daily cat%>" + text.replace("%", r"\%") + "<")
    assert subprocess.check_output(["bash", "-c", entry.binding["run"]]) == f">{text}<\n".encode()


def test_a_setting_holds_for_the_jobs_below_it():
    first, second = entries(
        "A = one two  \n"
        "  5 4 * * sun\tfirst\n"
        "A=' $HOME '\nB=\"\"\nSHELL=/bin/bash\nHOME=/srv\nCRON_TZ=Asia/Tokyo\nMAILTO=ops\n"
        "@weekly   second &> log"
    )
    assert first.variables == {"A": "one two"}
    assert (first.binding["cwd"], first.binding["run"]) == ("/home/ann", "/bin/sh -c first")
    assert (first.trigger["cron"], first.trigger["timezone"]) == ("5 4 * * sun", "Europe/Berlin")
    assert second.variables == {"A": " $HOME ", "B": "", "HOME": "/srv"}
    assert (second.binding["cwd"], second.binding["run"]) == ("/srv", "second &> log")
    assert second.trigger["timezone"] == "Asia/Tokyo"
    assert (len(first.notes), len(second.notes)) == (0, 1)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("$HOME/bin/Daily.job >> out 2>&1", "daily"),
        ("cd /srv && nice -n 5 ./backup.sh", "backup"),
        ("test -x /usr/sbin/anacron || run-parts /etc/cron.daily", "run-parts"),
        ("A=1 flock -n /tmp/x.lock python3 /opt/sync.py", "sync"),
        ("-n /usr/bin/certbot renew", "certbot"),
        (":", "job"),
    ],
)
def test_a_job_is_named_after_its_program(command, name):
    assert entries(f"* * * * * {command}")[0].name == name


def test_a_system_crontab_gives_only_the_jobs_of_this_account():
    ours, theirs = entries("17 * * * * ann backup\n-@daily root logrotate", has_users=True)
    assert (ours.obstacle, ours.binding["run"]) == (None, "/bin/sh -c backup")
    assert "root" in theirs.obstacle


def test_an_imported_job_runs_as_under_cron_and_keeps_its_secrets_out_of_the_file(site):
    crontab = (
        "\ufeff# nightly\r\n\r\nAPI_TOKEN = 'hunter2 \"\\ $x'\r\n"
        '30 3 * * * printf \'\\%s|\' "$API_TOKEN" "$PWD" "$0" "$(cat)" > seen%one%two\r\n'
    )
    report = site.json("import", "crontab", "-", stdin=crontab)
    assert [(each["origin"], each["trigger"]) for each in report["entries"]] == [
        ("line 4", "printf")
    ]
    assert "hunter2" not in (site.home / "triggers.toml").read_text() + json.dumps(report)
    assert (site.home / "imported/printf.env").stat().st_mode & 0o777 == 0o600
    assert site.json("trigger", "status")["triggers"][0]["status"] == "disabled"

    site.archon("trigger", "enable", "printf")
    site.archon("trigger", "fire", "printf")
    site.wait_for_runs(1)
    seen = (site.folder / "seen").read_text()
    assert seen == f'hunter2 "\\ $x|{site.folder}|/bin/sh|one\ntwo|'


def test_a_jobs_variables_are_not_taken_for_a_workflows(site):
    crontab = "LOG_DIR=logs\nSTATE_DIR=state\n@daily echo $LOG_DIR.output $STATE_DIR > seen\n"
    site.archon("import", "crontab", "-", stdin=crontab)
    site.archon("trigger", "enable", "echo")
    site.archon("trigger", "fire", "echo")
    site.wait_for_runs(1)
    assert (site.folder / "seen").read_text() == "logs.output state\n"


def test_what_is_left_out_is_listed_and_the_rest_is_imported_once(site):
    site.archon("trigger", "set", "backup", "--run", "mine", "--every", "1h")
    file = site.write(
        "crontab",
        """\
        @fortnightly start
        61 * * * * late
        0~30 * * * * random
        * * * *
        @daily backup one
        @daily backup two
        """,
    )
    before = (site.home / "triggers.toml").read_text()
    assert site.archon("import", "crontab", file, "--dry-run", check=False).returncode == 2
    assert (site.home / "triggers.toml").read_text() == before

    done = site.archon("import", "crontab", file, check=False)
    assert done.returncode == 2
    for number in range(1, 5):
        assert f"line {number} is LEFT OUT" in done.stdout
    assert "Bad minute" in done.stdout
    text = (site.home / "triggers.toml").read_text()
    assert text.startswith(before)
    names = [each["name"] for each in tomllib.loads(text)["triggers"]]
    assert names == ["backup", "backup-2", "backup-3"]

    assert (
        "line 6 is already backup-3" in site.archon("import", "crontab", file, check=False).stdout
    )
    assert (site.home / "triggers.toml").read_text() == text


def test_without_a_file_it_asks_crontab(site):
    tools = {"PATH": str(site.project)}
    assert "name the file" in site.fails("import", "crontab", env=tools)
    site.write("crontab", "#!/bin/sh\n[ $1 = -l ] && echo '@hourly tidy'\n").chmod(0o755)
    assert site.json("import", "crontab", env=tools)["entries"][0]["trigger"] == "tidy"
