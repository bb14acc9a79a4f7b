"""Coverage-guided fuzzing of our own parsers. The size is the number of inputs."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.chaos import load
from tests.support.manual import PROJECT


@pytest.mark.skipif(not find_spec("atheris"), reason="needs atheris")
def test_no_parser_crashes(tmp_path, size, chance):
    options = [f"-runs={size(1500)}", f"-seed={chance.randrange(1, 2**31)}", "-max_len=2048"]
    options += ["-timeout=60", "-reload=0", f"-artifact_prefix={tmp_path}/"]
    done = subprocess.run(
        [sys.executable, "-m", "tests.chaos.fuzz", tmp_path, *options],
        cwd=PROJECT,
        env=os.environ | {"PYTHONHASHSEED": "0"},
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-2000:]
    inputs, edges = re.search(r"#(\d+)\s+DONE\s+cov: (\d+)", done.stderr).groups()
    load.report("Fuzzing", inputs=inputs, edges_covered=edges)
