"""Named triggers: the file that defines them, and a folder for each kind."""
