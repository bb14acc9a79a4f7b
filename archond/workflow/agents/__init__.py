"""AI agents: command-line programs that take a prompt, work in a folder, and reply."""
