"""The embedded NATS and Postgres."""
