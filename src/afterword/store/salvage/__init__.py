"""Builds a sound library from what can be read of a damaged one."""
