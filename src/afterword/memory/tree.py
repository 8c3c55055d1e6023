"""Lays memories out under their parents and topics."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from afterword.memory.topics import TOPICS, Topic
from afterword.records import Memory


class Branch(NamedTuple):
    depth: int
    node: Memory | Topic


def outline(memories: Sequence[Memory], root: str | None = None) -> list[Branch]:
    """Depth first: the topics in use, the other parents, then the rest, newest first.

    `root` is the whole id of the one memory or topic to start from.
    """
    nodes: dict[str, Memory | Topic] = {**TOPICS, **{memory.id: memory for memory in memories}}
    children: dict[str | None, list[Memory]] = defaultdict(list)
    for memory in reversed(memories):
        is_placed = memory.parent in nodes and not _is_in_ring(memory, nodes)
        children[memory.parent if is_placed else None].append(memory)
    top: list[Memory | Topic]
    if root:
        top = [nodes[root]] if root in nodes else []
    else:
        top = [topic for topic in TOPICS.values() if children[topic.id]]
        top += sorted(children[None], key=lambda each: not children[each.id])
    found, waiting = [], [Branch(0, node) for node in reversed(top)]
    while waiting:
        found.append(branch := waiting.pop())
        waiting += [Branch(branch.depth + 1, x) for x in reversed(children[branch.node.id])]
    return found


def _is_in_ring(memory: Memory, nodes: dict[str, Memory | Topic]) -> bool:
    """Two devices can each put one memory under the other."""
    above, seen = nodes.get(memory.parent or ""), set()
    while isinstance(above, Memory) and above.id not in seen:
        seen.add(above.id)
        above = nodes.get(above.parent or "")
    return memory.id in seen


def unused_topics(branches: Sequence[Branch]) -> list[Topic]:
    used = {branch.node.id for branch in branches}
    return [topic for topic in TOPICS.values() if topic.id not in used]
