"""Open WebUI's chat document, to and from a chat of ours. All of it is pure."""
