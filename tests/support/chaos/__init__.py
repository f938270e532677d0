"""Seeded faults under many streams, and a checker of what the clients were shown."""
