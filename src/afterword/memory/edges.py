"""Explicit graph edges, which a person adds between entities."""

from collections.abc import Hashable
from dataclasses import replace

from afterword.errors import InvalidInput, NotFound
from afterword.memory.blocked_text import refuse_blocked_texts
from afterword.memory.validation import validate_fields
from afterword.memory.write_transaction import WriteTransaction
from afterword.records import Author, Edge
from afterword.text.entities import endpoint_keys, entity_key


def connect(txn: WriteTransaction, source: str, relation: str, target: str) -> Edge:
    """Add an edge as the person's, replacing an equivalent one by another author."""
    edge = replace(validate_edge(source, relation, target), author=Author.PERSON)
    project, graph = txn.view.project, txn.tables.graph
    assert project
    refuse_blocked_texts(txn.tables, edge.source, edge.relation, edge.target)
    existing = next((x for x in graph.edges(project) if edge_key(x) == edge_key(edge)), None)
    if existing is None or existing.author is not Author.PERSON:
        if existing:
            graph.remove_edge(project, existing)
        graph.add_edge(project, edge)
    return edge


def validate_edge(source: str, relation: str, target: str) -> Edge:
    """Validate the three parts and return the edge. Raises InvalidInput."""
    edge = Edge(*(validate_fields({"title": part})["title"] for part in (source, relation, target)))
    if not (edge.source and edge.relation and edge.target) or len(endpoint_keys(edge)) < 2:
        raise InvalidInput("An edge needs two different entities and a relation between them.")
    return edge


def edge_key(edge: Edge) -> Hashable:
    """Return a key that is equal for two spellings of the same edge."""
    return entity_key(edge.source), edge.relation, frozenset(endpoint_keys(edge))


def disconnect(txn: WriteTransaction, source: str, target: str) -> list[Edge]:
    """Remove the edges between two entities, in either direction."""
    project, ends = txn.view.project, endpoint_keys(Edge(source, "", target))
    found = [edge for edge in txn.tables.graph.edges(project) if endpoint_keys(edge) == ends]
    if not (project and found):
        raise NotFound("You have drawn no edge between these. `afterword graph` lists them.")
    for edge in found:
        txn.tables.graph.remove_edge(project, edge)
        for member in txn.tables.projects.members(project):
            txn.tables.flags.add(*_removal_flag(member, edge))
    return found


def was_removed(txn: WriteTransaction, project: str, edge: Edge) -> bool:
    """Whether the person has ever removed the edge, so that an import must not add it again."""
    members = txn.tables.projects.members(project)
    return any(txn.tables.flags.has(*_removal_flag(member, edge)) for member in members)


def _removal_flag(project: str, edge: Edge) -> tuple[object, ...]:
    return (
        "removed edge",
        project,
        entity_key(edge.source),
        edge.relation,
        sorted(endpoint_keys(edge)),
    )
