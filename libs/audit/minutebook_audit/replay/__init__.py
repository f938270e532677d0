"""Replays a chat's history from the log alone."""
