"""Reading and changing chats. `access` is the only way to them, and the rest builds on it."""
