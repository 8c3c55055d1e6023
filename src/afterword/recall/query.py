"""A prompt or a search, cut down to what is ranked on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from afterword.recall.semantic import Embedder
from afterword.records import now
from afterword.store.search_index import CONCEPT_MARK
from afterword.text.date_ranges import Period, find_periods
from afterword.text.display import well_formed
from afterword.text.query_extraction import focus
from afterword.text.secrets import redact
from afterword.text.synonyms import concepts
from afterword.text.tokenize import salience, terms

MAX_TERMS = 96


@dataclass(frozen=True)
class Query:
    text: str
    terms: tuple[str, ...]
    request: str = ""
    """The person's own words, without what they pasted."""
    meaning: Embedder | None = None
    wait: Callable[[], bytes | None] = field(default=lambda: None, repr=False)
    is_follow_up: bool = False
    """Whether it is the assistant's proposal, which the person has accepted."""

    @classmethod
    def of(cls, text: str, meaning: Embedder | None) -> "Query":
        parts = focus(text)
        # A record can hold a random id that it calls one, and that id alone must find it.
        text = redact(well_formed(parts.text), is_id=True).replace("[redacted]", " ").strip()
        pending = meaning.begin(text) if meaning and text else lambda: None
        found = list(dict.fromkeys(terms(text)))
        if len(found) > MAX_TERMS:
            found = sorted(found, key=lambda term: salience(term) < 0.5)[:MAX_TERMS]
        return cls(text, tuple(found), parts.request, meaning, pending)

    @property
    def vector(self) -> bytes | None:
        """Waits for the model, which has been at work since the query was made."""
        return self.wait()

    @property
    def fitted_vector(self) -> bytes | None:
        """The vector, if it is of the model for which the lens and the gate were fitted."""
        return self.vector if self.meaning and self.meaning.is_fitted else None

    @property
    def expects_vector(self) -> bool:
        """Whether the model is at work on it, which is known without waiting."""
        return self.meaning is not None and self.meaning.will_answer

    @cached_property
    def triggers(self) -> Mapping[str, tuple[str, ...]]:
        """The trigger words that the query sets off, each with the terms that did so."""
        return {CONCEPT_MARK + key: found for key, found in concepts(self.text).items()}

    @cached_property
    def periods(self) -> list[Period]:
        return find_periods(self.request, now().astimezone())
