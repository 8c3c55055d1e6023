"""Retrieval: search, ranking, the relevance gate, the token budget and rendering of hits."""
