"""Reads a Harness patch file, and edits Afterword's rows in it."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ruamel.yaml.error import MarkedYAMLError, YAMLError

from afterword.errors import HostError
from afterword.hosts import file_transaction
from afterword.hosts.dsh import yaml_text
from afterword.hosts.dsh.layout import ROW_ID, SHIM_ENTRY, SHIM_FOLDER
from afterword.hosts.dsh.yaml_text import Location

Row = dict[str, Any]

BOM = "\ufeff"
# The comment tells uninstall that the file was not there before.
NEW_FILE = "# DeepSeek Harness patch list, created by Afterword.\n[]\n"


@dataclass(frozen=True)
class PatchFile:
    """A list of patches. Each inserts rows, or overrides keys of an earlier row with its id."""

    path: Path
    original: bytes | None
    text: str
    patches: list[Row]

    @classmethod
    def read(cls, path: Path) -> Self:
        """A missing file reads as an empty list. Raises HostError if it cannot be understood."""
        original = file_transaction.read(path)
        try:
            text = NEW_FILE if original is None else original.decode("utf-8").removeprefix(BOM)
            patches = yaml_text.load(text)
        except UnicodeDecodeError as error:
            raise _unusable_error(path, "it is not UTF-8 text") from error
        except (YAMLError, ValueError, RecursionError) as error:
            # The parser's own message quotes the line, which may contain another plugin's API key.
            mark = error.problem_mark if isinstance(error, MarkedYAMLError) else None
            position = f" at line {mark.line + 1}" if mark else ""
            raise _unusable_error(path, f"it is not valid YAML{position}") from error
        patches = [] if patches is None else patches
        if not isinstance(patches, list) or not all(isinstance(p, dict) for p in patches):
            raise _unusable_error(path, "it is not a list of patches")
        return cls(path, original, text, patches)

    @property
    def inserted(self) -> list[Row]:
        """Afterword's inserted rows."""
        return [row for location, row in _our_rows(self.patches) if len(location) > 1]

    @property
    def overrides(self) -> list[Row]:
        """The patches that override keys of Afterword's row."""
        return [row for location, row in _our_rows(self.patches) if len(location) == 1]

    def with_only(self, row: Row | None) -> bytes | None:
        """Return the content with `row` replacing all our rows, or None to delete the file."""
        if not self.overrides and self.inserted == ([row] if row else []):
            return self.original
        text, expected = self.text, copy.deepcopy(self.patches)
        try:
            while location := _next_removal(expected):
                text = yaml_text.remove(text, location)
                _delete(expected, location)
            if row:
                text = yaml_text.append(text, {"insert": [row]})
                expected.append({"insert": [row]})
            is_valid = yaml_text.load(text) == expected
        except (YAMLError, ValueError, LookupError, StopIteration):
            is_valid = False
        if not is_valid:
            # For example, another row may refer to a YAML anchor inside ours.
            raise HostError(
                f"Cannot edit {self.path} without changing other rows. Remove any `{ROW_ID}` "
                "row from it by hand, end the file with a line break, and try again."
            )
        if text == NEW_FILE:
            return None
        had_bom = (self.original or b"").startswith(BOM.encode())
        return ((BOM if had_bom else "") + text).encode()


def _unusable_error(path: Path, reason: str) -> HostError:
    return HostError(f"Cannot use {path}: {reason}. Correct the file and try again.")


def _our_rows(patches: list[Row]) -> Iterator[tuple[Location, Row]]:
    for index, patch in enumerate(patches):
        if "insert" in patch:
            yield from _our_rows_in(patch["insert"], (index, "insert"))
        elif patch.get("id") == ROW_ID:
            yield (index,), patch


def _our_rows_in(rows: object, location: Location) -> Iterator[tuple[Location, Row]]:
    for index, row in enumerate(rows if isinstance(rows, list) else []):
        if not isinstance(row, dict):
            continue
        module = str(row.get("name")).replace("\\", "/")
        if row.get("id") == ROW_ID or module.endswith(f"/{SHIM_FOLDER}/{SHIM_ENTRY}"):
            yield (*location, index), row
        elif row.get("group"):
            yield from _our_rows_in(row.get("config"), (*location, index, "config"))


def _next_removal(patches: list[Row]) -> Location | None:
    for location, row in _our_rows(patches):
        patch_is_all_ours = patches[int(location[0])].get("insert") == [row]
        return location[:1] if patch_is_all_ours else location
    return None


def _delete(container: Any, location: Location) -> None:
    for step in location[:-1]:
        container = container[step]
    del container[location[-1]]
