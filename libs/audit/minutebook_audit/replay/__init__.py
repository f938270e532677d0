"""A chat, told again from the log alone."""
