"""The folder that a run works in: git, worktrees, and removing them."""
