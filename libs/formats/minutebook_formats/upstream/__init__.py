"""What an upstream is sent, and what its answer means. The worker sends it, and a replay works it out again."""
