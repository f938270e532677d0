"""Requests from one service to another, over plain NATS. Each module has both the client and the server."""
