"""Starting, following, answering and stopping runs."""
