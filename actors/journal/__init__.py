"""The branch `journal`: it carries commits' news between processes."""
