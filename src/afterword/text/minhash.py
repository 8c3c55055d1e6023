"""MinHash of a file's lines, to estimate how similar two versions of the file are."""

import re
import zlib

SLOTS = 64

# Layout and quotes are dropped, and statements end lines, so that reformatting changes nothing.
_BREAKS = bytes.maketrans(b";,{}()[]", b"\n" * 8)
_IGNORED = b" \t\r'\""
_MAX_TRIVIAL_BYTES = 3
_HASH_MULTIPLIER = 0x9E3779B1
"""Checksums of similar lines have similar bits, which this multiplier scatters."""


def minhash_signature(content: bytes) -> str:
    """Return the MinHash signature of the lines, in hex.

    At most 14 bits of any line's hash are kept, too few to confirm a guess at the line.
    """
    lines = set(content.translate(_BREAKS, _IGNORED).replace("。".encode(), b"\n").split(b"\n"))
    # Trivial lines such as `0` or `end` are in any file, but may be all that a tiny one has.
    lines = {line for line in lines if len(line) > _MAX_TRIVIAL_BYTES} or lines
    hashes = sorted(
        (zlib.crc32(line) * _HASH_MULTIPLIER & 0xFFFFFFFF for line in lines if line), reverse=True
    )
    slots = bytearray(SLOTS)
    for value in hashes:
        slots[(value >> 26) % SLOTS] = value % 255 + 1
    return slots.hex()


def is_minhash_signature(text: str) -> bool:
    return re.fullmatch(f"[0-9a-f]{{{2 * SLOTS}}}", text) is not None


def estimate_similarity(first: str, second: str) -> float:
    """Estimate the Dice similarity of two files from their signatures, from 0 to 1."""
    pairs = zip(bytes.fromhex(first), bytes.fromhex(second), strict=True)
    matches = [ours == theirs for ours, theirs in pairs if ours or theirs]
    return 2 * sum(matches) / (len(matches) + sum(matches)) if matches else 1.0
