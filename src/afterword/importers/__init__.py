"""Import and export of records, in Afterword's formats and those of other tools."""
