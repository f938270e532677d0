"""The web page: its files, and the Markdown rendering that it asks the native API for."""
