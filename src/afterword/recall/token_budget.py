"""The token budget: fits each hit in full, as its best passage, or as its title."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from afterword.recall.render import frame_lines, hit_line
from afterword.records import Hit
from afterword.text.titles import title_for
from afterword.text.token_estimate import estimate_tokens

PASSAGE_LABEL = "a passage of it"
_PASSAGE_TOKENS = 120
_AMPLE_TOKENS = 600
_SEARCHED_CHARACTERS = 50_000
# Room for the line that announces a frame.
_HEADING = "Memory: where this project was left\n\n\n"


@dataclass(frozen=True)
class Limit:
    """Upper bounds on the number of hits and on the size of their rendered text."""

    hits: float = math.inf
    bytes: float = math.inf
    tokens: float = math.inf
    code_units: float = math.inf
    """UTF-16 code units, in which a JavaScript host measures length."""

    def allows(self, lines: Sequence[str]) -> bool:
        """Whether the hits with these lines fit."""
        left = self.minus(frame_lines(lines))
        return len(lines) <= self.hits and min(left.bytes, left.tokens, left.code_units) >= 0

    def minus(self, text: str) -> "Limit":
        """Return what remains of the limit after `text`."""
        return Limit(
            self.hits,
            self.bytes - len(text.encode(errors="replace")),
            self.tokens - estimate_tokens(text),
            self.code_units - len(text.encode("utf-16-le", "surrogatepass")) // 2,
        )

    def capped_by(self, other: "Limit") -> "Limit":
        """Return the tighter of the two limits in each dimension."""
        return Limit(*map(min, vars(self).values(), vars(other).values()))


NO_LIMIT = Limit()


class Budget:
    """The remaining budget of one injection.

    `host` is the host's cap on one response. `session_tokens` is what remains of the session's
    budget. Only uncurated hits that may not be needed are dropped for that.
    """

    def __init__(self, host: Limit = NO_LIMIT, session_tokens: float = math.inf) -> None:
        self.host = host
        self._session_tokens = session_tokens

    def spend(self, text: str) -> None:
        self.host = self.host.minus(text)
        self._session_tokens -= estimate_tokens(text)

    @property
    def scarcity(self) -> float:
        """0 while the session has tokens to spare, rising to 1 as they run out."""
        return min(max(1 - self._session_tokens / _AMPLE_TOKENS, 0.0), 1.0)

    def limit(self, own: Limit, *, within_session: bool = False) -> Limit:
        """Return a section's `own` limit, tightened to what remains of the budget."""
        session = Limit(tokens=self._session_tokens) if within_session else NO_LIMIT
        return own.capped_by(self.host.minus(_HEADING)).capped_by(session)

    def spend_hits(self, hits: Sequence[Hit]) -> None:
        """Charge the hits' rendered lines to the budget."""
        self.spend("".join(f"{hit_line(hit)}\n" for hit in hits))


def fit(
    hits: Iterable[Hit],
    limit: Limit,
    *,
    after: Sequence[Hit] = (),
    titles_only: bool = False,
    terms: Collection[str] = (),
) -> list[Hit]:
    """Return the hits that fit, in order, each in its fullest form that does.

    The hits in `after` count against the same limit. A hit is dropped with the one that it
    `follows`. `terms` select the passage of a long text.
    """
    fitted, lines, dropped = [], [*map(hit_line, after)], set()
    for hit in hits:
        forms = _forms(hit, limit, terms, titles_only=titles_only)
        rendered = ((form, hit_line(form)) for form in forms)
        form, line = next((x for x in rendered if limit.allows([*lines, x[1]])), (None, ""))
        if form is None or hit.follows in dropped:
            dropped.add(hit.id)
        else:
            fitted.append(form)
            lines.append(line)
    return fitted


def fit_titles_first(hits: Sequence[Hit], limit: Limit, *, after: Sequence[Hit]) -> list[Hit]:
    """Like `fit`, but fits all titles first, and then expands them while there is room."""
    fitted = fit(hits, limit, after=after, titles_only=True)
    for index, hit in enumerate(fitted):
        expanded = [*fitted[:index], replace(hit, is_title_only=False), *fitted[index + 1 :]]
        if limit.allows([hit_line(x) for x in (*after, *expanded)]):
            fitted[index] = expanded[index]
    return fitted


def _forms(hit: Hit, limit: Limit, terms: Collection[str], *, titles_only: bool) -> Iterator[Hit]:
    """Yield the forms in which a hit can be injected, longest first."""
    if titles_only and hit.parts:
        # An excerpt's first part only states the problem, so take the title from its last.
        hit = replace(hit, title=title_for(hit.parts[-1].text))
    if not titles_only:
        if len(hit.text) <= limit.bytes:
            yield hit
        # An excerpt is a passage already, and its title alone would carry no answer.
        if hit.parts:
            return
        if terms and estimate_tokens(hit.text) > _PASSAGE_TOKENS:
            from afterword.text.passages import best_passage  # Few records are that long.

            if passage := best_passage(hit.text[:_SEARCHED_CHARACTERS], terms, _PASSAGE_TOKENS):
                yield replace(hit, text=passage, marks=(*hit.marks, PASSAGE_LABEL))
    yield replace(hit, is_title_only=True)
