"""Fuzzes the parsers that Afterword wrote itself. Run: make fuzz"""
