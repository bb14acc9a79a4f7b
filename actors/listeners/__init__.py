"""The branch `listeners`: the control socket, the console and the webhook port."""
