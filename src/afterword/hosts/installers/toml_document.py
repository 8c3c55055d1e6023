"""Edits one table of a TOML file. An edit is refused if it would change any other value."""

import copy
import re
import tomllib
from collections.abc import Mapping
from functools import reduce
from operator import getitem
from typing import Any

import tomlkit
from tomlkit.items import InlineTable, Table

from afterword.host_specs.spec import Keys
from afterword.hosts.installers.document import Document


class TomlDocument(Document):
    """A TOML settings file. `keys` always name a table within a top-level table."""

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
            # Append, so as not to separate another table from the comment above it.
            body = tomlkit.dumps({key: _inline(each) for key, each in value.items()})
            text = self.text + ("\n" if self.exists else "") + f"[{outer}.{name}]\n{body}"
        self._set_text_checked(text, expected)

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
            _clear(reduce(getitem, keys, tree))
            text = emptied = tree.as_string()
            for match in reversed(list(header.finditer(emptied))):
                before, after = text[: match.start()], text[match.end() :]
                is_needed = before and after and not before.endswith("\n")
                text = before + ("\n" if is_needed else "") + after
            was_created = not text and emptied.startswith("[")
        else:
            del tree[outer][name]
            text, was_created = tree.as_string(), False
        self._set_text_checked(text, expected, outer)
        self.exists = not was_created

    def _parse(self, text: str) -> dict[str, Any]:
        return tomllib.loads(text)

    def _set_text_checked(
        self, text: str, expected: dict[str, Any], removable_key: str = ""
    ) -> None:
        self._set_text(text)
        if _without_empty(self.value, removable_key) != _without_empty(expected, removable_key):
            raise self.edit_error("is laid out in a way that cannot be edited safely")


def _update(table: Any, value: Mapping[str, Any]) -> None:
    for key in set(table) - set(value):
        del table[key]
    for key, new_value in value.items():
        if isinstance(new_value, dict) and isinstance(table.get(key), Mapping):
            _update(table[key], new_value)
        elif table.get(key) != new_value:
            table[key] = _inline(new_value)


def _clear(table: Any) -> None:
    for key in list(table):
        inner = table[key]
        if isinstance(inner, Table) and not _is_dotted(table, key):
            _clear(inner)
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
