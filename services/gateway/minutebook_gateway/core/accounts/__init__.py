"""Users, their passwords, keys and tokens."""
