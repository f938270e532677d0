"""Folds the record into Postgres, and looks after replies that everyone else has dropped."""
