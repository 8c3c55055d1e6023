"""Finds the few statements in a message that are worth proposing as memories."""

from afterword.text.statements.claims import may_conflict, same_statement
from afterword.text.statements.extraction import ExtractedStatement, find_statements

__all__ = ["ExtractedStatement", "find_statements", "may_conflict", "same_statement"]
