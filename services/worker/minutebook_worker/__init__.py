"""Takes completions from the queue, runs them on an engine, and appends their progress to the log."""
