"""Chats on their way into an account, and out of it."""
