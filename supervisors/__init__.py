"""A general supervisor, and the tree of actors that it keeps alive."""
