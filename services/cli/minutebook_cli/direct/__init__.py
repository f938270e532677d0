"""For commands that work on the stores themselves, with no gateway."""
