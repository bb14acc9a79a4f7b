"""The `archon` command: parse, call one operation, print."""
