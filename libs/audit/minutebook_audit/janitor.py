"""Moved."""

from minutebook_audit.custody.janitor import Janitor as Janitor
