"""Adds and removes list items in YAML text, leaving every other character as it is.

Even a round-trip dump changes indentation and line breaks, so the parser only supplies positions.
"""

import io
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode
from ruamel.yaml.representer import SafeRepresenter

SCRIPT_TAG = "tag:yaml.org,2002:js"

Location = Sequence[int | str]
"""The indexes and keys that lead from the top-level list to an item."""


@dataclass(frozen=True)
class Script:
    """A `!!js` expression, which only the Harness evaluates."""

    source: str


def load(text: str) -> Any:
    """Parse YAML, reading `!!js` values as `Script`. Raises ruamel.yaml's YAMLError."""
    return _yaml().load(text)


def append(text: str, item: object) -> str:
    """Add an item to the top-level list, in that list's style."""
    root = _yaml().compose(text)
    newline = "\r\n" if "\r\n" in text else "\n"
    if root is None:
        return _insert_lines(text, len(text), _block(item, 0), newline)
    start, end = root.start_mark.index, root.end_mark.index
    if not root.flow_style:
        dash = _line_of_dash(text, root.value[0])
        return _insert_lines(text, end, _block(item, text.index("-", dash) - dash), newline)
    if root.value:
        last = root.value[-1].end_mark.index
        return f"{text[:last]}, {_flow(item)}{text[last:]}"
    if root.start_mark.column == 0 and text[start : _line_end(text, end)].rstrip("\r\n") == "[]":
        return text[:start] + newline.join(_block(item, 0)) + text[end:]
    return f"{text[: start + 1]}{_flow(item)}{text[start + 1 :]}"


def remove(text: str, location: Location) -> str:
    """Remove one list item. Removing what `append` added gives back the earlier text."""
    items = _yaml().compose(text)
    for step in location[:-1]:
        if isinstance(step, int):
            items = items.value[step]
        else:
            items = next(value for key, value in items.value if key.value == step)
    index = int(location[-1])
    item = items.value[index]
    if items.flow_style:
        start, end = item.start_mark.index, item.end_mark.index
        if index > 0:
            comma = text.rindex(",", items.value[index - 1].end_mark.index, start)
            return text[:comma] + text[comma + 1 : start].rstrip(" ") + text[end:]
        return text[:start] + re.sub(r"\A\s*, *", "", text[end:])

    start = _line_of_dash(text, item)
    end = _line_end(text, len(text[: _content_end(item)].rstrip()))
    if len(items.value) == 1:
        # Without its last item, a block list would read as null.
        indent = " " * (item.start_mark.column if len(location) > 1 else 0)
        line_break = len(text[:end].rstrip("\r\n"))
        return f"{text[:start]}{indent}[]{text[line_break:]}"
    if end == len(text) and not text.endswith("\n"):
        return text[:start].removesuffix("\n").removesuffix("\r")
    return text[:start] + text[end:]


def _yaml() -> YAML:
    # Subclasses, because registering a tag changes the class for every user of the library.
    class Constructor(SafeConstructor):
        pass

    class Representer(SafeRepresenter):
        def ignore_aliases(self, data: object) -> bool:
            return True

    Constructor.add_constructor(SCRIPT_TAG, lambda _, node: Script(node.value))
    Representer.add_representer(
        Script, lambda self, script: self.represent_scalar(SCRIPT_TAG, script.source)
    )
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor, yaml.Representer = Constructor, Representer
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]  # declared as None
    yaml.width = 1 << 20
    return yaml


def _dump(value: object, *, flow: bool) -> str:
    yaml, output = _yaml(), io.StringIO()
    yaml.default_flow_style = flow
    yaml.dump(value, output)
    return output.getvalue().removesuffix("\n")


def _block(item: object, indent: int) -> list[str]:
    return [" " * indent + line for line in _dump([item], flow=False).split("\n")]


def _flow(item: object) -> str:
    """Serialize in flow style, as JSON if possible, so that a JSON patch file stays JSON."""
    try:
        return json.dumps(item, ensure_ascii=False)
    except TypeError:
        return _dump(item, flow=True)


def _insert_lines(text: str, index: int, lines: list[str], newline: str) -> str:
    block = newline.join(lines)
    if index > 0 and text[index - 1] != "\n":
        return text[:index] + newline + block + text[index:]
    return text[:index] + block + newline + text[index:]


def _line_of_dash(text: str, item: Node) -> int:
    dashes = re.finditer(r"^ *-\s", text[: item.start_mark.index], re.MULTILINE)
    return max(dash.start() for dash in dashes)


def _line_end(text: str, index: int) -> int:
    return text.find("\n", index) + 1 or len(text)


def _content_end(node: Node) -> int:
    """Return the offset at which a node's content ends.

    A block's end mark comes after the comments that follow it, which are not part of it.
    """
    if isinstance(node, MappingNode) and not node.flow_style:
        key, value = node.value[-1]
        # An empty value and an alias have no position of their own.
        return max(_content_end(key), _content_end(value) if value.value != "" else 0)
    if isinstance(node, SequenceNode) and not node.flow_style:
        return max(map(_content_end, node.value))
    return int(node.end_mark.index)
