"""The branch `runs`: one actor for each executing run."""
