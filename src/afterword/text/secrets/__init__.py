"""Finds and redacts secrets.

`rules` matches providers' formats and programs' arguments. The general detector combines a value's
shape (`value_shapes`) with its name (`named_values`), the words around it (`unnamed_values`), or
its position in a table or manifest (`layouts`).
"""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from afterword.text.secrets.secret import REDACTED, Secret

__all__ = ["REDACTED", "Secret", "find_secrets", "redact"]

_MAX_ROUNDS = 4


def find_secrets(text: str, *, is_id: bool = False) -> list[Secret]:
    """Return the secrets in `text`, sorted and not overlapping.

    An id, tag, branch or path may look like anything, so with `is_id` a shape alone finds nothing.
    """
    found = _merge(_scan(text, is_id))
    if not found:
        return found
    # Redacting changes the context of the rest, which can uncover another secret.
    for _ in range(_MAX_ROUNDS):
        uncovered = _scan(_replace(text, found), is_id)
        if not uncovered:
            return found
        found = _merge([*found, *_map_back(uncovered, found)])
    # Only contrived text keeps uncovering more. Redacting all of it keeps the time linear.
    return [Secret(found[0].kind, 0, len(text))]


def redact(text: str, *, is_id: bool = False) -> str:
    """Replace each secret with "[redacted]". The result contains no secret that can be found."""
    return _replace(text, find_secrets(text, is_id=is_id))


def _replace(text: str, secrets: list[Secret]) -> str:
    kept = []
    position = 0
    for secret in secrets:
        kept.append(text[position : secret.start])
        position = secret.end
    return REDACTED.join([*kept, text[position:]])


def _merge(secrets: list[Secret]) -> list[Secret]:
    """Join overlaps. Of those that start together, the earlier rule gives the kind."""
    merged: list[Secret] = []
    for secret in sorted(secrets, key=lambda secret: secret.start):
        if merged and secret.start < merged[-1].end:
            last = merged[-1]
            merged[-1] = Secret(last.kind, last.start, max(last.end, secret.end))
        else:
            merged.append(secret)
    return merged


def _map_back(secrets: list[Secret], replaced: list[Secret]) -> Iterator[Secret]:
    """Map spans of the redacted text to the original, covering any placeholder that they touch."""
    shifts = [0, *accumulate(old.end - old.start - len(REDACTED) for old in replaced)]
    placeholder_ends = [old.end - shift for old, shift in zip(replaced, shifts[1:], strict=True)]

    def origin(position: int) -> tuple[int, int]:
        index = bisect_right(placeholder_ends, position)
        moved = position + shifts[index]
        if index < len(replaced) and moved >= replaced[index].start:
            return replaced[index].start, replaced[index].end
        return moved, moved + 1

    for secret in secrets:
        yield Secret(secret.kind, origin(secret.start)[0], origin(secret.end - 1)[1])


def _scan(text: str, is_id: bool) -> list[Secret]:
    # A command that scans nothing need not load the detector.
    from afterword.text.secrets.scan import scan

    return scan(text, is_id)
