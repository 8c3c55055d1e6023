"""A small sign of a file's content, from which to tell how much of it another version shares."""

import re
import zlib

SLOTS = 64

# Layout and quotes are dropped, and statements end lines, so that reformatting changes nothing.
_BREAKS = bytes.maketrans(b";,{}()[]", b"\n" * 8)
_IGNORED = b" \t\r'\""
_SCRAP = 3
_SPREAD = 0x9E3779B1
"""Checksums of similar lines have similar bits, which this multiplier scatters."""


def sketch(content: bytes) -> str:
    """A MinHash of the lines. At most 14 bits of any line are kept, too few to check a guess."""
    lines = set(content.translate(_BREAKS, _IGNORED).replace("。".encode(), b"\n").split(b"\n"))
    # Scraps such as `0` or `end` are in any file, but may be all that a tiny one has.
    lines = {line for line in lines if len(line) > _SCRAP} or lines
    hashes = sorted(
        (zlib.crc32(line) * _SPREAD & 0xFFFFFFFF for line in lines if line), reverse=True
    )
    slots = bytearray(SLOTS)
    for value in hashes:
        slots[(value >> 26) % SLOTS] = value % 255 + 1
    return slots.hex()


def is_sketch(text: str) -> bool:
    return re.fullmatch(f"[0-9a-f]{{{2 * SLOTS}}}", text) is not None


def shared_part(first: str, second: str) -> float:
    """About how much of two contents is common to both, from 0 to 1."""
    pairs = zip(bytes.fromhex(first), bytes.fromhex(second), strict=True)
    matches = [ours == theirs for ours, theirs in pairs if ours or theirs]
    return 2 * sum(matches) / (len(matches) + sum(matches)) if matches else 1.0
