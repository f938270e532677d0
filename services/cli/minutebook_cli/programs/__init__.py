"""Finds the programs of the embedded stack on this machine, or fetches them into a cache."""
