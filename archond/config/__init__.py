"""The files that an operator writes, and where they live."""
