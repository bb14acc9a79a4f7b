"""Executing a workflow: the scheduler, each kind of node, outputs and logs."""
