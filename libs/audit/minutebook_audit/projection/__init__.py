"""Entries as rows of the views. The projector, a rebuild and a verification all fold with this."""
