"""`archon trigger`."""
