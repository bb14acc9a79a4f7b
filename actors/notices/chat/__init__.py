"""The shipped chat plugins. Each runs as a process of its own, speaking `archon-chat/1`."""
