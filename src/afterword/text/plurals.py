"""Formats a count with its noun in the singular or plural."""


def counted(number: int, singular: str, plural: str | None = None) -> str:
    """Format a number with its noun, as in "1 file" and "1,200 files"."""
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"
