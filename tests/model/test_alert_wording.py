from importlib.resources import files
from typing import get_args

import pytest

from archond.model.alert_wording import in_words
from archond.model.notice import Alert, Trouble


@pytest.mark.parametrize("trouble", get_args(Trouble))
def test_every_trouble_has_words_for_its_recovery(trouble):
    recovery = in_words(Alert("subject", trouble, "backup", "Something is wrong"), "end", 60)
    assert recovery.kind == "recovered" and "backup" in recovery.title


@pytest.mark.parametrize("trouble", get_args(Trouble))
def test_every_trouble_has_words_in_a_browsers_notification(trouble):
    worker = files("actors.listeners.console") / "static/service-worker.js"
    assert f'\n  {trouble}: "' in worker.read_text()
