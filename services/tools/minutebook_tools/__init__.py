"""Runs server tools and guardrails. Plug-ins import what they need from here."""
