"""How fast, how exact and how large the local engine is. docs/engine.md has the commands and the figures."""
