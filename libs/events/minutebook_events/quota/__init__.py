"""What each person and key has used, and whether that leaves room for one more request."""
