"""What can happen in minutebook, and the rules for it. Nothing here does I/O or reads a clock."""
