from typing import Annotated

import pytest
from msgspec import Struct

from archond.coroutines import without_loop
from archond.model.binding import Controls
from archond.model.flags import flag
from cli.support.commands import command
from cli.trigger.key_options import given_keys, key_options


class Keys(Struct):
    share: Annotated[float | None, flag("PERCENT", "A share.")] = None
    ports: Annotated[list[int], flag("N", "Ports.")] = []
    tags: Annotated[list[str], flag("TAG", "Tags.")] = []
    timeout: Annotated[str, flag("DURATION", "For one look.")] = "1s"


def test_an_option_gives_a_value_of_its_key_s_type():
    options = key_options({"kind": Keys})
    typed = ["--share", "1.5", "--ports", "80", "--ports", "443", "--tags", "7"]
    context = without_loop(command("set", params=[*options])(print).make_context("set", typed))
    assert given_keys(options, context.params) == {
        "share": 1.5,
        "ports": [80, 443],
        "tags": ["7"],
        "timeout": None,
    }


def test_a_kind_and_the_binding_cannot_share_an_option():
    options = key_options({"kind": Keys}) + key_options({"binding": Controls})
    with pytest.raises(TypeError, match="has --timeout twice"):
        command("set", params=options)(print)
