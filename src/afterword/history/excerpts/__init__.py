"""Derives excerpts from a session's messages, with no LLM."""
