"""The Quart app behind the control socket and the console."""
