"""One module for each kind of node, and what several kinds share."""
