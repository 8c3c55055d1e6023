"""Finds secrets by layout: in a table's column, or in a Kubernetes Secret manifest."""

from collections.abc import Iterator

from afterword.text.secrets.context_words import KINDS, WordRole, role_of_name
from afterword.text.secrets.data import regex
from afterword.text.secrets.secret import Secret, span_of
from afterword.text.secrets.value_shapes import ValueShape, shape_of

_MAX_HEADING_CHARACTERS, _MAX_ROW_CHARACTERS = 200, 1000
_MIN_SHAPE = {
    WordRole.PASSWORD: ValueShape.UNUSUAL,
    WordRole.SECRET: ValueShape.CHOSEN,
    WordRole.KEY: ValueShape.HEX,
}


def find(text: str, lowered: str, cues: list[str]) -> Iterator[Secret]:
    """Yield the secrets in tables and manifests. `lowered` is `text` in lower case."""
    if "\n" in text:
        for cue in cues:
            yield from _find_in_tables(text, lowered, cue)
    if "secret" in cues and "data" in lowered and regex("secret_manifest").search(text):
        yield from _find_in_manifest(text)


def _find_in_tables(text: str, lowered: str, cue: str) -> Iterator[Secret]:
    """Yield the secrets under a credential's heading in Markdown, CSV or SQL client output."""
    position = lowered.find(cue)
    while position >= 0 and (end := text.find("\n", position)) >= 0:
        line = text[text.rfind("\n", 0, position) + 1 : end]
        separator = next((x for x in "|\t,;" if x in line), "")
        roles = _column_roles(line, separator)
        while roles and end < len(text):
            row = text[end + 1 : end + 1 + _MAX_ROW_CHARACTERS].partition("\n")[0]
            if row.count(separator) == line.count(separator):
                yield from _find_in_cells(row.split(separator), end + 1, roles)
            elif not row or row.strip("+-|:= \r"):
                break
            end += len(row) + 1
        position = lowered.find(cue, end)


def _find_in_cells(cells: list[str], start: int, roles: dict[int, WordRole]) -> Iterator[Secret]:
    for column, cell in enumerate(cells):
        value = cell.strip(" \r`\"'")
        if column in roles and " " not in value and shape_of(value) >= _MIN_SHAPE[roles[column]]:
            offset = start + cell.index(value)
            yield Secret(KINDS[roles[column]], offset, offset + len(value))
        start += len(cell) + 1


def _column_roles(line: str, separator: str) -> dict[int, WordRole]:
    """Return the role of each credential column, if the line is a table's header."""
    if not separator or len(line) > _MAX_HEADING_CHARACTERS or not regex("heading").fullmatch(line):
        return {}
    cells = [cell.strip() for cell in line.split(separator)]
    if any(cell.count(" ") > 2 for cell in cells) or sum(map(bool, cells)) < 2:
        return {}
    roles = {column: role_of_name(cell, "") for column, cell in enumerate(cells)}
    return {column: role for column, role in roles.items() if role >= WordRole.KEY}


def _find_in_manifest(text: str) -> Iterator[Secret]:
    """Yield every value under `data` or `stringData` in a document that is a Kubernetes Secret."""
    start = 0
    for document in text.split("\n---"):
        if regex("secret_manifest").search(document):
            for block in regex("data_block").finditer(document):
                for entry in regex("data_entry").finditer(
                    text, start + block.start("entries"), start + block.end()
                ):
                    span = span_of(entry)
                    if shape_of(text[span[0] : span[1]]):
                        yield Secret("Kubernetes Secret's value", *span)
        start += len(document) + len("\n---")
