"""Which analyzer built each corpus's terms and mentions, and how much of it must be reindexed.

The analyzer is all that turns a text into terms and entities: `text/tokenize.py`, `stopwords.py`,
`languages.py`, `synonyms.py`, `synonyms.txt` and `entities.py`. `reindex_job.py` reindexes.
"""

import json

import apsw

ANALYZER_DIGESTS: tuple[str, ...] = ("433246a924c2c901", "bdf6013f07d229fb", "1317c418948b884f")
"""The digest of each analyzer so far, oldest first. The last one is this release's.

They are constants, so that no process hashes anything. After an edit of the analyzer,
tests/store/test_index_state.py fails with the digest to append. Never change or remove one: a
release takes a digest that it does not know for a newer release's, and does not reindex.
"""


class IndexState:
    """The `index_state` table, which has a row for each corpus.

    The documents below its `stale_from`, or all if that is null, were indexed by its `analyzer`.
    """

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection

    def is_current(self, corpus: str) -> bool:
        """Whether this release's analyzer indexed all of the corpus."""
        query = "SELECT 1 FROM index_state WHERE corpus = ? AND analyzer = ? AND stale_from IS NULL"
        return bool(self._connection.execute(query, (corpus, ANALYZER_DIGESTS[-1])).get)

    def outdated(self) -> dict[str, int]:
        """Return the corpora that this release should reindex, and from which document on."""
        rows = self._connection.execute(
            """SELECT corpus, iif(analyzer = ?1, stale_from, 0) AS start FROM index_state
               WHERE analyzer IN (SELECT value FROM json_each(?2)) AND start IS NOT NULL""",
            (ANALYZER_DIGESTS[-1], json.dumps(ANALYZER_DIGESTS)),
        )
        return dict(rows)

    def record_progress(self, corpus: str, stale_from: int | None) -> None:
        """Record that this release's analyzer indexed the documents below `stale_from`, or all."""
        self._connection.execute(
            "UPDATE index_state SET analyzer = ?2, stale_from = ?3 WHERE corpus = ?1",
            (corpus, ANALYZER_DIGESTS[-1], stale_from),
        )

    def record_all_current(self) -> None:
        """Record that this release's analyzer indexed everything."""
        query = "UPDATE index_state SET analyzer = ?, stale_from = NULL"
        self._connection.execute(query, (ANALYZER_DIGESTS[-1],))

    def is_of_other_analyzer(self, corpus: str) -> bool:
        query = "SELECT 1 FROM index_state WHERE corpus = ? AND analyzer != ?"
        return bool(self._connection.execute(query, (corpus, ANALYZER_DIGESTS[-1])).get)

    def mark_stale(self, corpus: str, doc: int) -> None:
        """Record that a document was indexed by another analyzer than the corpus's."""
        self._connection.execute(
            """UPDATE index_state SET stale_from = ?2
               WHERE corpus = ?1 AND coalesce(stale_from > ?2, true)""",
            (corpus, doc),
        )
