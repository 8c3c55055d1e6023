"""Retrieval, scoring and selection of history excerpts."""
