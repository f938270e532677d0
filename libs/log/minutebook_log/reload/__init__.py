"""Reloads the config of running services, in two phases: each prepares, and only if all can does any apply it."""
