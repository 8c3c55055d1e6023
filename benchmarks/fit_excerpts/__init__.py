"""Fits the prior, relevance and reversal models for excerpts."""
