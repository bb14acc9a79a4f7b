"""The kinds of node, and what several of them share."""
