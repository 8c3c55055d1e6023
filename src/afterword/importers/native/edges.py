"""Exports and imports the `edge` lines of the native format."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any

from afterword.importers.native.fields import normalize_keys
from afterword.importers.parsing import as_text
from afterword.memory.edges import edge_key, validate_edge, was_removed
from afterword.memory.validation import parse_choice
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import Author
from afterword.store.tables import Tables
from afterword.text.secrets import redact

KnownEdges = dict[str, set[Hashable]]
"""A cache of each project's edge identities, valid for one transaction."""

_EDGE_PARTS = ("source", "relation", "target")


def export_lines(tables: Tables, project: str) -> Iterator[dict[str, Any]]:
    """Yield the export lines for a project's edges."""
    for edge in tables.graph.edges(project):
        parts = {name: tables.blocklist.redact(getattr(edge, name)) for name in _EDGE_PARTS}
        yield {"edge": parts | ({"author": edge.author} if edge.author else {})}


def import_edge(txn: WriteTransaction, project: str, raw: object, known: KnownEdges) -> str | None:
    """Import an edge. Returns the reason if it is skipped."""
    parts, graph = normalize_keys(raw), txn.tables.graph
    texts = (txn.tables.blocklist.redact(as_text(parts.get(name))) for name in _EDGE_PARTS)
    author = parse_choice(Author, "author", parts["author"]) if "author" in parts else None
    edge = replace(validate_edge(*map(redact, texts)), author=author)
    if project not in known:
        known[project] = set(map(edge_key, graph.edges(project)))
    if edge_key(edge) in known[project]:
        return "already in the library"
    if was_removed(txn, project, edge):
        return "the edge was removed earlier; `afterword graph --link` draws it again"
    graph.add_edge(project, edge)
    known[project].add(edge_key(edge))
    return None
