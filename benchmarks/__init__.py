"""Measurements of quality and speed. Run them with `make bench`."""
