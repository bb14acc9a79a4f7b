"""Setting the wall clock of a site's processes. Their monotonic clock is left alone."""

import time
from datetime import datetime

SHIFTED_CLOCK = """
import os, time
real = time.time
time.time = lambda: real() + float(os.readlink(os.environ["CLOCK_SHIFT"]))
"""


def at(text):
    """A day of January 2027 and a time, such as `05T09:00`."""
    return datetime.fromisoformat(f"2027-01-{text}Z").timestamp()


def own_clock(site, start):
    """Gives the function that sets it."""
    site.write(site.folder / "clock/sitecustomize.py", SHIFTED_CLOCK)
    link = site.folder / "clock/shift"
    site.env |= {"PYTHONPATH": str(link.parent), "CLOCK_SHIFT": str(link)}

    def set_to(text):
        link.with_name("next").symlink_to(str(at(text) - time.time()))
        link.with_name("next").replace(link)

    set_to(start)
    return set_to
