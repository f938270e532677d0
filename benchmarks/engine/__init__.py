"""The local engine's speed, accuracy and size. docs/concepts/performance.md has the commands and the figures."""
