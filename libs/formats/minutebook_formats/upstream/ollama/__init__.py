"""Ollama's own API. Unlike its Chat Completions, it takes the size of the context, and can be told never to cut."""
