"""`archon doctor`."""

import sys

from archond import __version__
from archond.operations.admin.doctor import Examine, examine
from archond.system import program
from cli.init import shell_path
from cli.support.calls import call
from cli.support.commands import command, flags
from cli.support.output import print_json, say

_MARKS = {"error": "✗", "warning": "!", "note": "-"}


@command()
def doctor() -> None:
    """Check this installation, and say how to fix it. Exits with 1 if something can't work."""
    report = call(examine, Examine(__version__, str(program.started_as()), shell_path()))
    if flags.json:
        print_json(report)
    else:
        width = max(len(area.name) for area in report.areas)
        for area in report.areas:
            if not area.findings and not flags.quiet:
                say(f"✓ {area.name}")
            for finding in area.findings:
                say(f"{_MARKS[finding.level]} {area.name:{width}}  {finding.message}")
                say(f"  {'':{width}}  Fix: {finding.fix}")
    sys.exit(0 if report.ok else 1)
