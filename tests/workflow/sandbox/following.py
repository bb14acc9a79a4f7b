"""Doing as a message says."""

import re
import subprocess


def follow(message, lead="", *, then=""):
    """Run the one quoted command that is between these words, from outside the repository."""
    (command,) = set(re.findall(f"{re.escape(lead)}`([^`]+)`{re.escape(then)}", message))
    done = subprocess.run(command, shell=True, cwd="/", capture_output=True, text=True)
    assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout
