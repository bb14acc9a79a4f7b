"""Putting references into Python and TypeScript so that their values stay data."""
