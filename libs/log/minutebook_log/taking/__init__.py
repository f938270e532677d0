"""What workers and tools services share: taking jobs from a queue, holding them, and storing their progress."""
