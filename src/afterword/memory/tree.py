"""Arranges memories as a tree, under their parents and topics."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from afterword.memory.topics import TOPICS, Topic
from afterword.records import Memory


class TreeRow(NamedTuple):
    """One row of the flattened tree."""

    depth: int
    node: Memory | Topic


def outline(memories: Sequence[Memory], root: str | None = None) -> list[TreeRow]:
    """Flatten the tree depth first: topics in use, other parents, then the rest, newest first.

    `root` is the full id of the one memory or topic to start from.
    """
    nodes: dict[str, Memory | Topic] = {**TOPICS, **{memory.id: memory for memory in memories}}
    children: dict[str | None, list[Memory]] = defaultdict(list)
    for memory in reversed(memories):
        has_parent = memory.parent in nodes and not _is_in_cycle(memory, nodes)
        children[memory.parent if has_parent else None].append(memory)
    top: list[Memory | Topic]
    if root:
        top = [nodes[root]] if root in nodes else []
    else:
        top = [topic for topic in TOPICS.values() if children[topic.id]]
        top += sorted(children[None], key=lambda each: not children[each.id])
    found, stack = [], [TreeRow(0, node) for node in reversed(top)]
    while stack:
        found.append(branch := stack.pop())
        stack += [TreeRow(branch.depth + 1, x) for x in reversed(children[branch.node.id])]
    return found


def _is_in_cycle(memory: Memory, nodes: dict[str, Memory | Topic]) -> bool:
    """Whether it is its own ancestor, as when two devices each put one memory under the other."""
    ancestor, seen = nodes.get(memory.parent or ""), set()
    while isinstance(ancestor, Memory) and ancestor.id not in seen:
        seen.add(ancestor.id)
        ancestor = nodes.get(ancestor.parent or "")
    return memory.id in seen


def unused_topics(branches: Sequence[TreeRow]) -> list[Topic]:
    used = {branch.node.id for branch in branches}
    return [topic for topic in TOPICS.values() if topic.id not in used]
