"""Query analysis: reduces a prompt or search text to its terms, concepts, dates and vector."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache

from afterword.recall.semantic import Embedder
from afterword.records import now
from afterword.store.search_index import CONCEPT_PREFIX
from afterword.text.date_ranges import DateRange, find_date_ranges
from afterword.text.discourse import Marker, has_marker
from afterword.text.escaping import replace_invalid_characters
from afterword.text.follow_ups import accepted_suggestion, may_follow_up
from afterword.text.languages import query_stem_keys, query_terms
from afterword.text.query_extraction import extract_query
from afterword.text.secrets import redact
from afterword.text.small_talk import is_small_talk
from afterword.text.synonyms import synonym_groups
from afterword.text.tokenize import salience

MAX_TERMS = 96


@dataclass(frozen=True)
class Query:
    """An analyzed query. Its vector is computed in the background."""

    text: str
    terms: tuple[str, ...]
    request: str = ""
    """The person's own words, without what they pasted."""
    embedder: Embedder | None = None
    wait_for_vector: Callable[[], bytes | None] = field(default=lambda: None, repr=False)
    """Blocks until the query's vector is computed, and returns it."""
    is_follow_up: bool = False
    """Whether the query is a proposal by the assistant, which the person has accepted."""

    @classmethod
    def of(cls, text: str, embedder: Embedder | None, *, is_repeated: bool = False) -> "Query":
        """Analyze `text`, and start embedding it if there is an embedder.

        `is_repeated` is for a text that was most likely searched for earlier in the turn.
        """
        text, request = _searched_and_own_words(text)
        if not (embedder and text):
            return cls(text, _distinct(query_terms(text)), request, embedder)
        pending = embedder.embed_async(text, is_repeated=is_repeated)
        return cls(text, _distinct(query_terms(text)), request, embedder, pending)

    def expanded_by(self, other: "Query") -> "Query":
        """Return this query with the other's terms too, and the mean of their vectors."""

        @cache
        def vector() -> bytes | None:
            ours, theirs = self.vector, other.vector
            return _mean_direction(ours, theirs) if ours and theirs else ours or theirs

        text, both = f"{self.text}\n{other.text}", _distinct([*other.terms, *self.terms])
        return replace(self, text=text, terms=both, wait_for_vector=vector)

    @property
    def vector(self) -> bytes | None:
        """The query's embedding. Blocks until the request started by `of` has finished."""
        return self.wait_for_vector()

    @property
    def fitted_vector(self) -> bytes | None:
        """The vector, if it is from the model that the query adapter and gate were fitted on."""
        return self.vector if self.embedder and self.embedder.is_fitted else None

    @property
    def expects_vector(self) -> bool:
        """Whether a vector is being computed. Does not wait for it."""
        return self.embedder is not None and self.embedder.is_available

    @cached_property
    def refers_back(self) -> bool:
        """Whether the request points at earlier work, as "which option did we pick?" does."""
        return has_marker(Marker.RECOLLECTION, self.request)

    @cached_property
    def concept_terms(self) -> Mapping[str, tuple[str, ...]]:
        """Synonym expansion: each concept's index term, with the query terms that matched it."""
        return {CONCEPT_PREFIX + key: found for key, found in synonym_groups(self.text).items()}

    @cached_property
    def stem_keys(self) -> Mapping[str, list[str]]:
        """For each term, the keys of its word's stems in the languages that the query may be in."""
        return query_stem_keys(self.text)

    @cached_property
    def date_ranges(self) -> list[DateRange]:
        """The date ranges that the request mentions."""
        return find_date_ranges(self.request, now().astimezone())


def prompt_query(
    text: str, last_reply: Callable[[], str], analyze: Callable[[str], Query]
) -> Query | None:
    """Build a prompt's query with `analyze`. None for small talk.

    A follow-up such as "Yes, do it" is expanded with the suggestion that it accepts.
    """
    if may_follow_up(text) and (proposal := accepted_suggestion(text, last_reply())):
        return replace(analyze(f"{text}\n{proposal}"), is_follow_up=True)
    return None if not text or is_small_talk(text) else analyze(text)


# The triggers of a turn search for its prompt again.
@lru_cache(maxsize=4)
def _searched_and_own_words(text: str) -> tuple[str, str]:
    parts = extract_query(text)
    # A record may store a random string that it labels as an id. Searching for that id alone must
    # find it.
    searched = redact(replace_invalid_characters(parts.text), is_id=True)
    return searched.replace("[redacted]", " ").strip(), parts.request


def _distinct(found: Iterable[str]) -> tuple[str, ...]:
    unique = list(dict.fromkeys(found))
    if len(unique) > MAX_TERMS:
        unique = sorted(unique, key=lambda term: salience(term) < 0.5)[:MAX_TERMS]
    return tuple(unique)


def _mean_direction(first: bytes, second: bytes) -> bytes:
    import numpy as np  # Keyword search never loads numpy.

    total = np.frombuffer(first, "<f4") + np.frombuffer(second, "<f4")
    return bytes((total / np.sqrt((total * total).sum())).astype("<f4"))
