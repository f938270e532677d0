"""Reads a checkpoint's folder, without torch."""
