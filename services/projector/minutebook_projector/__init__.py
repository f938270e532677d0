"""Folds the record into Postgres, and recovers replies that no process is working on."""
