"""Long-lived tasks, each with a bounded mailbox, and the apps that the listeners serve."""
