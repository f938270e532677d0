"""Structured output: the llguidance grammar that holds a reply to a schema, or to its tools."""

from minutebook_formats.grammar.reply import grammar_for, is_constrained

__all__ = ["grammar_for", "is_constrained"]
