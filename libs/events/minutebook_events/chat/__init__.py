"""A chat: its commands, its events, its state, and the two functions between them."""
