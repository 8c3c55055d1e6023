"""SVG geometry for the entity graph, the plots and the timeline."""

import math
from collections import Counter
from dataclasses import dataclass
from datetime import datetime

from afterword.api.explore import Neighbourhood
from afterword.records import Edge
from afterword.text.entities import endpoint_keys, entity_key

WIDTH, HEIGHT = 960, 620

_RADII = (290, 255)
_MAX_EDGES = 70
_MIN_COUNT_FOR_FULL_WIDTH = 4
_PULL_TO_CENTRE = 0.45
_DAY_SECONDS = 86_400


@dataclass(frozen=True)
class NodeGeometry:
    """An entity in the graph, with the positions of its circle and its label."""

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
class EdgeGeometry:
    """An edge in the graph, with its SVG path and stroke width."""

    edge: Edge
    ends: tuple[str, str]
    path: str
    width: float
    x: int
    y: int
    """(x, y) is the curve's midpoint, where the relation's label is drawn."""


def layout(graph: Neighbourhood, centre: str) -> tuple[list[NodeGeometry], list[EdgeGeometry]]:
    """Lay the entities out on a ring, related ones adjacent, around `centre` if it is given."""
    entities = {entity_key(each.name): each for each in graph.entities}
    centre_key = entity_key(centre.strip())
    ring = _ring_order([key for key in entities if key != centre_key], graph)
    max_records = max((each.records for each in graph.entities), default=0) or 1
    nodes = {}
    for key, entity in entities.items():
        radius = round(5 + 11 * math.sqrt(entity.records / max_records))
        x, y = WIDTH // 2, HEIGHT // 2
        if key == centre_key:
            nodes[key] = NodeGeometry(
                entity.name, entity.records, x, y, radius, x, y + 38, "middle", True
            )
            continue
        # Offset by a quarter step, so that no two labels collide at the top.
        angle = math.tau * (ring.index(key) + 0.25) / len(ring)
        across, down = math.sin(angle), -math.cos(angle)
        x, y = round(x + _RADII[0] * across), round(y + _RADII[1] * down)
        label = round(x + (radius + 8) * across), round(y + (radius + 14) * down + 5)
        anchor = "start" if across >= 0 else "end"
        nodes[key] = NodeGeometry(entity.name, entity.records, x, y, radius, *label, anchor)
    edges = sorted(
        graph.edges, key=lambda x: (centre_key not in endpoint_keys(x), -(x.count or math.inf))
    )
    max_count = max([_MIN_COUNT_FOR_FULL_WIDTH, *(edge.count or 0 for edge in edges)])
    return list(nodes.values()), [_edge_geometry(x, nodes, max_count) for x in edges[:_MAX_EDGES]]


def _ring_order(keys: list[str], graph: Neighbourhood) -> list[str]:
    """Order the keys greedily: next is the one most strongly connected to the last two."""
    weights = Counter[frozenset[str]]()
    for edge in graph.edges:
        weights[endpoint_keys(edge)] += edge.count or 2
    ring, rest = keys[:1], keys[1:]
    while rest:
        affinity = {x: sum(weights[frozenset((x, y))] for y in ring[-2:]) for x in rest}
        ring.append(rest.pop(rest.index(max(rest, key=affinity.__getitem__))))
    return ring


def _edge_geometry(edge: Edge, nodes: dict[str, NodeGeometry], max_count: int) -> EdgeGeometry:
    one, other = nodes[entity_key(edge.source)], nodes[entity_key(edge.target)]
    x, y = (one.x + other.x) / 2, (one.y + other.y) / 2
    pull = 0 if one.is_centre or other.is_centre else _PULL_TO_CENTRE
    bend_x, bend_y = x + (WIDTH / 2 - x) * pull, y + (HEIGHT / 2 - y) * pull
    path = f"M{one.x} {one.y}Q{bend_x:.0f} {bend_y:.0f} {other.x} {other.y}"
    width = round(1 + 3 * (edge.count or 0) / max_count, 1)
    middle = round((x + bend_x) / 2), round((y + bend_y) / 2)
    return EdgeGeometry(edge, (one.name, other.name), path, width, *middle)


def axis_maximum(value: float) -> int:
    """Return a round axis maximum that is at least `value`, and whose half is an integer."""
    power = 10 ** math.floor(math.log10(max(value, 1)))
    steps = (1, 2, 3, 4, 6, 8, 10) if power > 1 else (2, 4, 6, 8, 10)
    return int(next(step * power for step in steps if step * power >= value))


def percent(part: float, whole: float) -> float:
    return round(100 * min(part / whole, 1), 2) if whole else 0.0


def day_span(started: datetime, ended: datetime) -> tuple[float, float]:
    """Return an interval's offset and width within its first local day, in percent of a day."""
    local = started.astimezone()
    start = min(percent(local.hour * 3600 + local.minute * 60, _DAY_SECONDS), 99)
    length = percent((ended - started).total_seconds(), _DAY_SECONDS)
    return start, round(min(max(length, 1), 100 - start), 2)
