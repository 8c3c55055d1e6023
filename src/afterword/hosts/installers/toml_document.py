"""Edits one table of a TOML file. An edit counts only if it changed no other value."""

import copy
import re
import tomllib
from collections.abc import Mapping
from functools import reduce
from operator import getitem
from typing import Any

import tomlkit
from tomlkit.items import InlineTable, Table

from afterword.hosts.installers.document import Document, Keys


class TomlDocument(Document):
    """`keys` are those of a table within a table."""

    def put(self, keys: Keys, value: Any) -> None:
        current = self.get(keys)
        if current == value:
            return
        outer, name = map(str, keys)
        expected = self.value | {outer: self.value.get(outer, {}) | {name: value}}
        tree: Any = tomlkit.parse(self.text)
        if current is not None:
            _update(tree[outer][name], value)
            text = tree.as_string()
        elif isinstance(tree.get(outer), InlineTable):
            tree[outer][name] = _inline(value)
            text = tree.as_string()
        else:
            # At the end, where it comes between no table and the comment above it.
            body = tomlkit.dumps({key: _inline(each) for key, each in value.items()})
            text = self.text + "\n" * self.exists + f"[{outer}.{name}]\n{body}"
        self._change_to(text, expected)

    def remove(self, keys: Keys) -> None:
        outer, name = map(str, keys)
        expected = copy.deepcopy(self.value)
        del expected[outer][name]
        header = re.compile(
            rf"""(\n?)^[ \t]*\[\s*{outer}\s*\.\s*["']?{name}["']?\s*(?:\.[^\n]*?)?\][^\n]*\n?""",
            re.MULTILINE,
        )
        tree: Any = tomlkit.parse(self.text)
        if header.search(self.text):
            # tomlkit would remove a table together with the comments that lead into the next.
            _empty(reduce(getitem, keys, tree))
            text = emptied = tree.as_string()
            for match in reversed(list(header.finditer(emptied))):
                before, after = text[: match.start()], text[match.end() :]
                is_needed = before and after and not before.endswith("\n")
                text = before + "\n" * bool(is_needed) + after
            was_made = not text and emptied.startswith("[")
        else:
            del tree[outer][name]
            text, was_made = tree.as_string(), False
        self._change_to(text, expected, outer)
        self.exists = not was_made

    def _parse(self, text: str) -> dict[str, Any]:
        return tomllib.loads(text)

    def _change_to(self, text: str, expected: dict[str, Any], may_go: str = "") -> None:
        self._change(text)
        if _without_empty(self.value, may_go) != _without_empty(expected, may_go):
            raise self.refusal("is laid out in a way that cannot be edited safely")


def _update(table: Any, value: Mapping[str, Any]) -> None:
    for key in set(table) - set(value):
        del table[key]
    for key, wanted in value.items():
        if isinstance(wanted, dict) and isinstance(table.get(key), Mapping):
            _update(table[key], wanted)
        elif table.get(key) != wanted:
            table[key] = _inline(wanted)


def _empty(table: Any) -> None:
    for key in list(table):
        inner = table[key]
        if isinstance(inner, Table) and not _is_dotted(table, key):
            _empty(inner)
        else:
            del table[key]


def _is_dotted(table: Any, key: str) -> bool:
    body = table.value.body if isinstance(table, Table) else []
    return any(each is not None and each.key == key and each.is_dotted() for each, _ in body)


def _inline(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(each) for key, each in value.items()})
    return table


def _without_empty(value: dict[str, Any], key: str) -> dict[str, Any]:
    return {name: each for name, each in value.items() if name != key or each}
