"""Talks to a gateway, through the native API."""
