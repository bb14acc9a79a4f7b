import json
import subprocess
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from archond.importing.cron_machine import CronMachine, this_machine
from archond.importing.crontab import read_crontab, split_input

ANN = CronMachine("ann", "/home/ann", "Europe/Berlin")


def entries(text, *, has_users=False, **machine):
    return list(read_crontab(text, replace(ANN, **machine), has_users=has_users))


@pytest.mark.parametrize(
    ("written", "command", "stdin"),
    [
        ("date", "date", ""),
        (r"date +\%s", "date +%s", ""),
        ("mail joe%Joe,%%Where are your kids?%", "mail joe", "Joe,\n\nWhere are your kids?\n"),
        (r"cat%50\% off\n", "cat", "50% off\\n\n"),
        (r"echo \\%in", "echo \\", "in\n"),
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
    assert first.variables == [{"A": "one two"}]
    assert (first.binding["cwd"], first.binding["run"]) == ("/home/ann", "/bin/sh -c first")
    assert (first.trigger["cron"], first.trigger["timezone"]) == ("5 4 * * sun", "Europe/Berlin")
    assert second.variables == [{"A": "one two"}, {"A": " $HOME ", "B": ""}]
    assert (second.binding["cwd"], second.binding["run"]) == ("/srv", "second &> log")
    assert (len(first.notes), len(second.notes)) == (0, 2)


def test_output_is_told_wherever_cron_would_mail_it():
    jobs = entries('@daily a\n@daily -n b\nMAILTO=""\n@daily c\nMAILTO=ops\n@daily d')
    assert [job.binding.get("notify") for job in jobs] == ["output", None, None, "output"]


def test_each_dialect_keeps_its_own_meaning():
    text = "CRON_TZ=Asia/Tokyo\nRANDOM_DELAY=15\nMAILTO=ops\n@daily -n a\\\\b\\%"
    (vixie,), (cronie,) = entries(text), entries(text, dialect="cronie")
    assert [each.trigger["timezone"] for each in (vixie, cronie)] == ["Europe/Berlin", "Asia/Tokyo"]
    assert vixie.binding["run"] == r"/bin/sh -c 'a\b%'"
    assert cronie.binding["run"] == r"/bin/sh -c 'a\\b%'"
    assert vixie.trigger["jitter"] == cronie.trigger["jitter"] == "15m"
    assert (len(vixie.notes), cronie.notes, "notify" in cronie.binding) == (2, [], False)
    (late,) = entries("RANDOM_DELAY=1441\n@daily a")
    assert ("jitter" in late.trigger, "RANDOM_DELAY" in late.notes[0]) == (False, True)


def test_the_machine_decides_the_dialect_and_the_path(tmp_path):
    def after_writing(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        machine = this_machine("UTC", None, tmp_path)
        return machine.dialect, machine.variables["PATH"], len(machine.notes)

    assert after_writing("etc/environment", 'PATH="/snap/bin"') == ("vixie", "/usr/bin:/bin", 1)
    unit = "[Service]\nExecStart=/usr/sbin/cron -f -P $EXTRA_OPTS\n"
    assert after_writing("lib/systemd/system/cron.service", unit) == ("vixie", "/snap/bin", 1)
    assert after_writing("etc/security/pam_env.conf", "# No.\nA DEFAULT=b")[2] == 2
    assert after_writing("usr/sbin/crond", "")[0] == "cronie"


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("$HOME/bin/Daily.job >> out 2>&1", "daily"),
        ("cd /srv && nice -n 5 ./backup.sh", "backup"),
        ("test -x /usr/sbin/anacron || run-parts /etc/cron.daily", "run-parts-cron-daily"),
        ("A=1 flock -n /tmp/x.lock python3 /opt/sync.py", "sync"),
        ("-n /usr/bin/certbot renew", "certbot-renew"),
        ("cd /srv/shop; nohup ./run.sh > /dev/null 2>&1 &", "shop"),
        ("echo start; . ~/.profile; sudo -u www php8.2 /var/www/nextcloud/cron.php", "nextcloud"),
        (
            "cd /srv && (timeout 5m .venv/bin/python manage.py clear_sessions)",
            "manage-clear-sessions",
        ),
        ("bash -lc 'cd /srv/wiki && git -C /srv pull -q'", "git-pull"),
        ("pgrep -x relay || /opt/relay", "relay"),
        ("docker system prune -f", "docker-system-prune"),
        ("docker exec -u www-data nextcloud php cron.php", "docker-exec-nextcloud"),
        ("docker login -p hunter registry", "docker-login-registry"),
        ("curl -fsS https://ann:secret@ping.example/token", "curl-ping-example"),
        ("find /tmp/cache -mtime +7 -delete", "find-cache"),
        ('echo "$(date)" >> ~/heartbeat.log', "heartbeat"),
        ("tool hunter 'unclosed", "tool"),
        (":", "job"),
    ],
)
def test_a_job_is_named_after_its_program(command, name):
    assert entries(f"* * * * * {command}")[0].name == name


@pytest.mark.parametrize(
    ("above", "name"),
    [
        ("# Back up photos.", "back-up-photos"),
        ("#Ansible: renew certs", "renew-certs"),
        ("# Photos\n", "sync"),
        ("# Every Monday at 3am", "sync"),
        ("# m h  dom mon dow   command", "sync"),
        ("#@daily old", "sync"),
        ("# This is a long story, which\n# ends here", "sync"),
        ("# TODO fix this", "sync"),
        ("# ----", "sync"),
    ],
)
def test_a_short_comment_right_above_a_job_names_it(above, name):
    assert entries(f"{above}\n@daily sync")[0].name == name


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
    assert [(each["origin"], each["trigger"]) for each in report["entries"]] == [("line 4", "seen")]
    assert "hunter2" not in (site.home / "triggers.toml").read_text() + json.dumps(report)
    assert (site.home / "imported/crontab.env").stat().st_mode & 0o777 == 0o600
    assert site.json("trigger", "status")["triggers"][0]["status"] == "disabled"

    site.archon("trigger", "enable", "seen")
    site.archon("trigger", "fire", "seen")
    site.wait_for_runs(1)
    seen = (site.folder / "seen").read_text()
    assert seen == f'hunter2 "\\ $x|{site.folder}|/bin/sh|one\ntwo|'


def test_a_jobs_variables_are_not_taken_for_a_workflows(site):
    crontab = "LOG_DIR=logs\nSTATE_DIR=state\n@daily echo $LOG_DIR.output $STATE_DIR > seen\n"
    site.archon("import", "crontab", "-", stdin=crontab)
    site.archon("trigger", "enable", "seen")
    site.archon("trigger", "fire", "seen")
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


def test_a_job_that_was_renamed_or_edited_is_not_imported_again(site):
    crontab = "TOKEN=first-token\n@daily backup\n@hourly tidy\n"
    site.archon("import", "crontab", "-", stdin=crontab)
    config = site.home / "triggers.toml"
    config.write_text(text := config.read_text().replace('= "backup"', '= "photos"'))
    again = site.json("import", "crontab", "-", stdin=crontab.replace("first", "other"))["entries"]
    assert [(each["status"], each["trigger"]) for each in again] == [
        ("present", "photos"),
        ("present", "tidy"),
    ]
    (note,) = again[0]["notes"]
    assert note.startswith("It is left as it is, and differs in $TOKEN. To replace it")
    assert config.read_text() == text
    assert [each.name for each in site.home.glob("imported/*")] == ["crontab.env"]


def test_without_a_file_it_asks_crontab(site):
    tools = {"PATH": str(site.project)}
    assert "name the file" in site.fails("import", "crontab", env=tools)
    site.write("crontab", "#!/bin/sh\n[ $1 = -l ] && echo '@hourly tidy'\n").chmod(0o755)
    assert site.json("import", "crontab", env=tools)["entries"][0]["trigger"] == "tidy"
