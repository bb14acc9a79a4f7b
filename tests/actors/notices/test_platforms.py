import inspect
import pkgutil
import re

import pytest

from actors.notices import chat
from actors.notices.chat.serve import plugin_class
from archond.config.chat_platforms import CHAT_TOKENS, PLATFORMS


def test_each_plugin_has_a_row():
    modules = {found.name for found in pkgutil.iter_modules(chat.__path__)}
    assert modules - {"plugin", "serve", "apprise_markup"} == PLATFORMS.keys()


@pytest.mark.parametrize("platform", PLATFORMS)
def test_a_plugin_is_whole_and_its_secrets_are_withheld_from_steps(platform):
    plugin = plugin_class(platform)
    assert not inspect.isabstract(plugin)
    code = inspect.getsource(inspect.getmodule(plugin))
    secrets = re.findall(r"setting\(\s*.(\w*(?:TOKEN|SECRET|PASSWORD|KEY))\b", code)
    assert set(secrets) == set(CHAT_TOKENS[platform])
