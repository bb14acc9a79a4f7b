"""Putting references into code so that their values stay data."""
