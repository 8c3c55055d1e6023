"""Importer for the reference MCP memory server's graph: one entity or relation per line."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from afterword.importers import parsing
from afterword.importers.items import Format, ImportIssue, Item
from afterword.importers.native import jsonl
from afterword.importers.parsing import Fields, as_text, normalize_fields


def _recognizes(path: Path) -> bool:
    keys = parsing.json_keys(parsing.read_head(path).partition("\n")[0])
    return "type" in keys and "text" not in keys and bool(keys & {"entitytype", "relationtype"})


def _read(path: Path) -> Iterator[Item]:
    # The server stores no dates, so use the file's mtime.
    mtime = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    for line in jsonl.read(path):
        if isinstance(line, ImportIssue):
            yield line
            continue
        record = normalize_fields(line.row)
        kind = as_text(record.get("type")).lower()
        if kind == "relation":
            ends = (record.get("from"), record.get("relationtype"), record.get("to"))
            yield parsing.edge_item(line.position, *ends)
        elif kind == "entity" and as_text(record.get("name")):
            yield from _entity(line.position, record, mtime)
        else:
            yield ImportIssue(
                line.position, "it is neither a named entity nor a relation", "failed"
            )


def _entity(position: str, record: Fields, mtime: datetime) -> Iterator[Item]:
    name, kind = as_text(record["name"]), as_text(record.get("entitytype"))
    title = f"{name} ({kind})" if kind else name
    observations = record.get("observations") or [kind or name]
    for number, each in enumerate(
        observations if isinstance(observations, list) else [observations], 1
    ):
        observation_position = f"{position} observation {number}"
        if not (text := as_text(each)):
            yield ImportIssue(observation_position, "the observation is no text")
            continue
        # Prefix the entity's name, since an observation omits its subject.
        row = {"id": "mcp-memory", "text": f"{name}: {text}", "trust": "agent", "created": mtime}
        yield from parsing.memory_items(observation_position, row, title=title, tags=[name])


FORMAT = Format(
    "MCP memory server graph",
    _recognizes,
    lambda path, _: _read(path),
    lambda: parsing.env_path("MEMORY_FILE_PATH"),
    name="mcp-memory",
    order=60,
)
