"""Builds a valid library from whatever can be read of a damaged one."""
