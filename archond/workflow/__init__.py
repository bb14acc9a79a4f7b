"""The workflow language: finding, checking, freezing and executing a workflow."""
