"""Proves, repairs and copies the record: seals, verify, repair, rebuild, backup and restore."""
