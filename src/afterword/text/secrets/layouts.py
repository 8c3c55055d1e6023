"""Values whose name stands further off: above a table's column, or over a block of YAML."""

from collections.abc import Iterator

from afterword.text.secrets.context_words import KINDS, Role, role_of_name
from afterword.text.secrets.data import regex
from afterword.text.secrets.secret import Secret, span_of
from afterword.text.secrets.value_shapes import Shape, shape_of

_LONGEST_HEADING, _LONGEST_ROW = 200, 1000
_LEAST = {Role.PASSWORD: Shape.UNUSUAL, Role.SECRET: Shape.CHOSEN, Role.KEY: Shape.HEX}


def find(text: str, folded: str, cues: list[str]) -> Iterator[Secret]:
    if "\n" in text:
        for cue in cues:
            yield from _tables(text, folded, cue)
    if "secret" in cues and "data" in folded and regex("secret_manifest").search(text):
        yield from _manifest(text)


def _tables(text: str, folded: str, cue: str) -> Iterator[Secret]:
    """In Markdown, CSV and a database client's output."""
    position = folded.find(cue)
    while position >= 0 and (end := text.find("\n", position)) >= 0:
        line = text[text.rfind("\n", 0, position) + 1 : end]
        separator = next((x for x in "|\t,;" if x in line), "")
        roles = _heading(line, separator)
        while roles and end < len(text):
            row = text[end + 1 : end + 1 + _LONGEST_ROW].partition("\n")[0]
            if row.count(separator) == line.count(separator):
                yield from _cells(row.split(separator), end + 1, roles)
            elif not row or row.strip("+-|:= \r"):
                break
            end += len(row) + 1
        position = folded.find(cue, end)


def _cells(cells: list[str], start: int, roles: dict[int, Role]) -> Iterator[Secret]:
    for place, cell in enumerate(cells):
        value = cell.strip(" \r`\"'")
        if place in roles and " " not in value and shape_of(value) >= _LEAST[roles[place]]:
            at = start + cell.index(value)
            yield Secret(KINDS[roles[place]], at, at + len(value))
        start += len(cell) + 1


def _heading(line: str, separator: str) -> dict[int, Role]:
    if not separator or len(line) > _LONGEST_HEADING or not regex("heading").fullmatch(line):
        return {}
    cells = [cell.strip() for cell in line.split(separator)]
    if any(cell.count(" ") > 2 for cell in cells) or sum(map(bool, cells)) < 2:
        return {}
    roles = {place: role_of_name(cell, "") for place, cell in enumerate(cells)}
    return {place: role for place, role in roles.items() if role >= Role.KEY}


def _manifest(text: str) -> Iterator[Secret]:
    """Every value under `data` or `stringData`, in a document that is a Kubernetes Secret."""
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
