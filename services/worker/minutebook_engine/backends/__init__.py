"""The three ways to compute a step."""
