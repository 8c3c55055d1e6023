"""Fits the weights that judge excerpts."""
