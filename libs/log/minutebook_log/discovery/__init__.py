"""What services publish about themselves: that they are running, their metrics, and their tools."""
