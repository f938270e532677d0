"""Exports chats, as JSON Lines that can be verified, or as CSV or Markdown for people."""
