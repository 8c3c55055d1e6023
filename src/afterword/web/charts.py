"""The geometry of the graph, the plots and the timeline."""

import math
from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from afterword.recall.graph import Neighbourhood, ends_of
from afterword.records import Edge
from afterword.text.entities import entity_key

WIDTH, HEIGHT = 960, 620

_RADII = (290, 255)
_MOST_LINES = 70
_LEAST_THICKEST = 4
_PULL_TO_CENTRE = 0.45
_DAY_SECONDS = 86_400


@dataclass(frozen=True)
class Dot:
    name: str
    records: int
    x: int
    y: int
    radius: int
    label_x: int
    label_y: int
    anchor: str
    is_centre: bool = False


@dataclass(frozen=True)
class Line:
    edge: Edge
    ends: tuple[str, str]
    path: str
    width: float
    x: int
    y: int
    """Its middle, where a relation's name goes."""


def layout(found: Neighbourhood, centre: str) -> tuple[list[Dot], list[Line]]:
    """The entities on a ring, each beside those that it goes with, around `centre` if given."""
    entities = {entity_key(each.name): each for each in found.entities}
    middle = entity_key(centre.strip())
    ring = _in_order([key for key in entities if key != middle], found)
    most = max((each.records for each in found.entities), default=0) or 1
    dots = {}
    for key, entity in entities.items():
        radius = round(5 + 11 * math.sqrt(entity.records / most))
        x, y = WIDTH // 2, HEIGHT // 2
        if key == middle:
            dots[key] = Dot(entity.name, entity.records, x, y, radius, x, y + 38, "middle", True)
            continue
        # A quarter of a step round, so that no two labels meet at the top.
        angle = math.tau * (ring.index(key) + 0.25) / len(ring)
        across, down = math.sin(angle), -math.cos(angle)
        x, y = round(x + _RADII[0] * across), round(y + _RADII[1] * down)
        label = round(x + (radius + 8) * across), round(y + (radius + 14) * down + 5)
        anchor = "start" if across >= 0 else "end"
        dots[key] = Dot(entity.name, entity.records, x, y, radius, *label, anchor)
    edges = sorted(found.edges, key=lambda x: (middle not in ends_of(x), -(x.count or math.inf)))
    thickest = max([_LEAST_THICKEST, *(edge.count or 0 for edge in edges)])
    return list(dots.values()), [_line(x, dots, thickest) for x in edges[:_MOST_LINES]]


def _in_order(keys: list[str], found: Neighbourhood) -> list[str]:
    strength = Counter[frozenset[str]]()
    for edge in found.edges:
        strength[ends_of(edge)] += edge.count or 2
    ring, rest = keys[:1], keys[1:]
    while rest:
        pull = {x: sum(strength[frozenset((x, y))] for y in ring[-2:]) for x in rest}
        ring.append(rest.pop(rest.index(max(rest, key=pull.__getitem__))))
    return ring


def _line(edge: Edge, dots: dict[str, Dot], thickest: int) -> Line:
    one, other = dots[entity_key(edge.source)], dots[entity_key(edge.target)]
    x, y = (one.x + other.x) / 2, (one.y + other.y) / 2
    pull = 0 if one.is_centre or other.is_centre else _PULL_TO_CENTRE
    bend_x, bend_y = x + (WIDTH / 2 - x) * pull, y + (HEIGHT / 2 - y) * pull
    path = f"M{one.x} {one.y}Q{bend_x:.0f} {bend_y:.0f} {other.x} {other.y}"
    width = round(1 + 3 * (edge.count or 0) / thickest, 1)
    middle = round((x + bend_x) / 2), round((y + bend_y) / 2)
    return Line(edge, (one.name, other.name), path, width, *middle)


def ceiling(value: float) -> int:
    """The round number at the top of an axis. Half of it is whole too."""
    power = 10 ** math.floor(math.log10(max(value, 1)))
    steps = (1, 2, 3, 4, 6, 8, 10) if power > 1 else (2, 4, 6, 8, 10)
    return int(next(step * power for step in steps if step * power >= value))


def percent(part: float, whole: float) -> float:
    return round(100 * min(part / whole, 1), 2) if whole else 0.0


def span(started: datetime, ended: datetime) -> tuple[float, float]:
    """Where it begins in its first day and how much of that it takes, in percent."""
    local = started.astimezone()
    start = min(percent(local.hour * 3600 + local.minute * 60, _DAY_SECONDS), 99)
    length = percent((ended - started).total_seconds(), _DAY_SECONDS)
    return start, round(min(max(length, 1), 100 - start), 2)
