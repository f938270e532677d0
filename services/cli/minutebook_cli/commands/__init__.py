"""The subcommands. Their docstrings are their help."""
