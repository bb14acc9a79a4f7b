"""`archon workflow`."""
