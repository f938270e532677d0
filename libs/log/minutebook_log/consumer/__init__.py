"""The consuming side of a job queue, which workers and tools services share."""
