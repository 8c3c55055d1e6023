"""Readers for the memory plugins that the Harness had before Afterword."""

from afterword.importers.items import Format

FORMATS: tuple[Format, ...] = ()
