"""Each proof runs in a short form, unless ARCHON_TEST_SIZE asks for another size."""

import os
import random

import pytest


@pytest.fixture
def size():
    return lambda short: int(os.environ.get("ARCHON_TEST_SIZE", short))


@pytest.fixture
def chance():
    return random.Random(int(os.environ.get("ARCHON_TEST_SEED", 1)))
