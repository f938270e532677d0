"""The job queues, and how a step is ended."""
