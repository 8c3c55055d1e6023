"""Other callers of a test's library."""

from dataclasses import replace

from afterword import Library
from afterword.records import Author, Caller


def as_agent(library, *, session="session-1", said=None):
    """`library` for an agent. `said` is the person's message of this turn. Needs no closing."""
    return Library(replace(library.workspace, caller=Caller(Author.AGENT, "dsh", session, said)))
