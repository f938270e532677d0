"""The sandboxed shell."""
