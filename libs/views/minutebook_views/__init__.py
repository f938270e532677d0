"""The views in Postgres. All of it can be dropped, and folded again from the log."""
