"""The knowledge graph of the reference MCP memory server: an entity or a relation on each line."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from afterword.importers import parsing
from afterword.importers.items import Format, Item, LeftOut
from afterword.importers.native import jsonl
from afterword.importers.parsing import Fields, fields, word


def _recognizes(path: Path) -> bool:
    keys = parsing.json_keys(parsing.head(path).partition("\n")[0])
    return "type" in keys and "text" not in keys and bool(keys & {"entitytype", "relationtype"})


def _read(path: Path) -> Iterator[Item]:
    # The server keeps no dates.
    saved = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    for line in jsonl.read(path):
        if isinstance(line, LeftOut):
            yield line
            continue
        record = fields(line.row)
        kind = word(record.get("type")).lower()
        if kind == "relation":
            ends = (record.get("from"), record.get("relationtype"), record.get("to"))
            yield parsing.edge(line.place, *ends)
        elif kind == "entity" and word(record.get("name")):
            yield from _entity(line.place, record, saved)
        else:
            yield LeftOut(line.place, "it is neither a named entity nor a relation", "failed")


def _entity(place: str, record: Fields, saved: datetime) -> Iterator[Item]:
    name, kind = word(record["name"]), word(record.get("entitytype"))
    title = f"{name} ({kind})" if kind else name
    given = record.get("observations") or [kind or name]
    for number, each in enumerate(given if isinstance(given, list) else [given], 1):
        where = f"{place} observation {number}"
        if not (said := word(each)):
            yield LeftOut(where, "the observation is no text")
            continue
        # An observation has no subject of its own.
        row = {"id": "mcp-memory", "text": f"{name}: {said}", "trust": "agent", "created": saved}
        yield from parsing.memory(where, row, title=title, tags=[name])


FORMAT = Format(
    "MCP memory server graph",
    _recognizes,
    lambda path, _: _read(path),
    lambda: parsing.variable_path("MEMORY_FILE_PATH"),
    name="mcp-memory",
)
