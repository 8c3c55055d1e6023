"""An open library's cached term lookups equal those of a new connection."""

from contextlib import closing

from afterword.recall.excerpts.matching import ExcerptIndex
from afterword.store.database import Database
from afterword.text.tokenize import terms

TERMS = terms("billing cluster gateway invoices")


def lookups(library):
    """Return the matches from the library's own connection, once they equal a new one's."""
    with (
        library.workspace.read() as txn,
        closing(Database(library.workspace.runtime.locations)) as database,
        database.read() as tables,
    ):
        cached, fresh = (
            ExcerptIndex(x, txn.view, lambda: None).match(TERMS) for x in (txn.tables, tables)
        )
    assert cached == fresh
    return [len(cached.postings.get(term, ())) for term in TERMS]


def test_lookups_follow_added_and_removed_excerpts(past):
    past.session(("Which port has the billing cluster?", "It listens on port 8443."))
    assert lookups(past.library) == [1, 1, 0, 0]

    past.session(("Where does billing send invoices?", "They go through the mail gateway."))
    assert lookups(past.library) == [2, 1, 1, 1]

    past.library.history.forget("past-0")
    past.session(("Who owns the gateway?", "The platform team has owned it since May."))
    assert lookups(past.library) == [1, 0, 2, 1]
