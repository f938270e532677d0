"""Proving the record, mending it, and copying it: seals, verify, repair, rebuild, backup and restore."""
