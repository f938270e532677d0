"""What every door needs of the log, with no HTTP in it."""
