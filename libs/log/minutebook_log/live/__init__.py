"""The progress of running steps, and the feeds that follow a chat as it is written."""
