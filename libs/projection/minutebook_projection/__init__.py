"""Turns entries of the record into rows of the views, for the projector, a rebuild and a verification."""
