"""Structure-aware mutation of JSON, since inputs with mutated bytes seldom get past the decoder."""

import json
import random
from collections.abc import Callable, Iterator
from typing import Any

ODD_VALUES: list[Any] = [
    *[None, True, False, 0, -1, 1.5, 2**63, 10**30, 1e308, float("inf"), float("nan")],
    *["", " ", "\0", "a\0b", "\ud800", "a\udfffb", "İß", "²", "٣", "%", '"', "*", "..", "x" * 600],
    *["0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "0002-01-01", "9998-12-31"],
    *["1969-12-31T23:59:59Z", "topic:decisions", "f" * 32],
    *[[], {}, [[]], [{}], [None], [1], [""], ["a", "a"], ["\ud800"], {"type": []}, {"\ud800": 1}],
]
_Slot = tuple[Any, Any]


def mutate_json(data: bytes, rng: random.Random, mutate: Callable[[bytes], bytes]) -> bytes:
    """Change one value of one line. `mutate` changes texts, and lines that are not JSON."""
    lines = data.split(b"\n")
    at = rng.randrange(len(lines))
    if rng.random() < 0.1:
        lines.insert(rng.randrange(len(lines) + 1), lines[at])
        return b"\n".join(lines)
    try:
        row = json.loads(lines[at])
        slots = list(_slots(row))
        container, key = rng.choice(slots)
    except (ValueError, IndexError, RecursionError):
        return mutate(data)
    roll = rng.random()
    if roll < 0.1:
        del container[key]
    elif roll < 0.2:
        other, other_key = rng.choice(slots)
        container[key] = json.loads(json.dumps(other[other_key]))
    elif roll < 0.5 and isinstance(container[key], str):
        container[key] = mutate(container[key].encode(errors="replace")).decode(errors="replace")
    else:
        container[key] = rng.choice(ODD_VALUES)
    lines[at] = json.dumps(row).encode()
    return b"\n".join(lines)


def odd_copies(line: bytes) -> Iterator[list[bytes]]:
    """For each value in a line, yield copies of the line with it replaced by each odd value."""
    row = json.loads(line)
    for container, key in list(_slots(row)):
        original, copies = container[key], []
        for container[key] in ODD_VALUES:
            copies.append(json.dumps(row).encode())
        container[key] = original
        yield copies


def _slots(value: Any) -> Iterator[_Slot]:
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _slots(value[key])
