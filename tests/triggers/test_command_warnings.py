import pytest

from archond.config.home import Home
from archond.triggers.command_warnings import doubts_about
from tests.support.triggers import define


@pytest.mark.parametrize(
    ("command", "problem"),
    [
        ('echo "unclosed', "bash can't read it: line 1: unexpected EOF"),
        ("echo $INPUTS.nope", "nothing gives $INPUTS.nope a value, so it fails"),
        ('rm -r "$INPUTS_PATH"/*', "nothing gives $INPUTS_PATH a value, so it is empty"),
        ('eval "$INPUTS_MY_TAG"', "line 1: $INPUTS_MY_TAG reaches the name of a command"),
        ('echo $INPUTS.my-tag "${INPUTS_MY_TAG}" ${INPUTS_OTHER-none}', None),
        ("shopt -s extglob\nls !(a|b)", None),
    ],
)
def test_what_is_doubtful(tmp_path, command, problem):
    found = [text for text, _ in doubts_about(Home(tmp_path), command, {"my-tag"})]
    assert [text[: len(problem or "")] for text in found] == ([problem] if problem else [])


def test_setting_a_trigger_shows_them_and_runs_nothing(site):
    job = define(
        site, "job", "--every", "1d", "--finally", "touch ran\nif x; then", run="touch ran"
    )
    (warning,) = job["warnings"]
    assert (
        warning.startswith("`finally`: bash can't read it") and not (site.project / "ran").exists()
    )
    assert "In what 'job' runs, `finally`" in site.archon("doctor", check=False).stdout
    watch = define(site, "in", "--path", site.project, "--each", run="cat $INPUTS_PATH")
    assert not watch["warnings"]
