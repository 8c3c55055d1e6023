"""The graph of entities."""

from typing import Annotated

import typer

from afterword.cli.common import AsJson, open_library
from afterword.cli.output import print_json, print_table, say
from afterword.reader import MAX_GRAPH_DEPTH
from afterword.recall.graph import basis_of

commands = typer.Typer()


@commands.command()
def graph(
    entity: Annotated[
        str | None, typer.Argument(metavar="[ENTITY]", help="A path, identifier, service or tag.")
    ] = None,
    depth: Annotated[int, typer.Option(min=1, max=MAX_GRAPH_DEPTH, help="How many hops.")] = 1,
    link: Annotated[
        str | None, typer.Option(metavar="OTHER", help="Draw an edge to this entity.")
    ] = None,
    relation: Annotated[str, typer.Option("--as", help="What that edge means.")] = "relates to",
    unlink: Annotated[
        str | None, typer.Option(metavar="OTHER", help="Remove your edges to this entity.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show what an entity is connected with, or the entities that are named most."""
    if (link or unlink) and not entity:
        raise typer.BadParameter("an edge starts at an entity", param_hint="ENTITY")
    with open_library() as library:
        if entity and link:
            library.connect(entity, relation, link)
        if entity and unlink:
            library.disconnect(entity, unlink)
        found = library.graph(entity, depth)
    if as_json:
        print_json(found)
        return
    if not entity and found.entities:
        print_table(["Records", "Entity"], [[f"{x.records:,}", x.name] for x in found.entities])
    rows = [[x.source, x.relation, x.target, basis_of(x, "you")] for x in found.edges]
    if rows:
        print_table(["From", "Relation", "To", "Basis"], rows, wrap=2)
    elif entity or not found.entities:
        say("Nothing is connected with it." if entity else "No memory or page names an entity yet.")
