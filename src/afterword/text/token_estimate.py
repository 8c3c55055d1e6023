"""Estimates a text's length in model tokens, without a tokenizer."""


def estimate_tokens(text: str) -> int:
    """Estimate model tokens: one for each 4 ASCII characters, or 1.5 other characters."""
    plain = len(text.encode("ascii", "ignore"))
    return round(plain / 4 + (len(text) - plain) / 1.5)
