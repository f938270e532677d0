"""What an upstream is sent. The worker sends it, and a replay works it out again."""
