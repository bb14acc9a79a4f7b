"""Showing `${NAME}` in place of a secret. `forms` says what to look for, and `masker` finds it."""
