"""What `minutebook up` runs, and how it keeps it running."""
