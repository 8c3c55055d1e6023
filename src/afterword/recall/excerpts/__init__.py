"""Finds the excerpts that a moment needs."""
