"""Every grid depends only on the padded size of a step, so any step can be replayed from a graph."""
