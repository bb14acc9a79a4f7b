"""Routes, chat buttons, plugins and alerts."""
