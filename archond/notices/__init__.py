"""How a notice reaches a person: the chat protocol, its plugins, and Web Push."""
