"""Metrics, traces and process logs. They hold our own ids and the operator's names, and never anyone's text."""
