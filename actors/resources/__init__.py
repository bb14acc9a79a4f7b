"""The branch `resources`: one actor for each busy resource."""
