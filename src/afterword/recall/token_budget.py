"""Decides how much of each hit fits: all of it, the passage that matters, or its title."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from afterword.recall.render import hit_line, rendered
from afterword.records import Hit
from afterword.text.display import estimate_tokens, title_for

PASSAGE_MARK = "a passage of it"
_PASSAGE_TOKENS = 120
_SEARCHED_CHARACTERS = 50_000
# Room for the line that announces a frame.
_HEADING = "Memory: where this project was left\n\n\n"


@dataclass(frozen=True)
class Limit:
    hits: float = math.inf
    bytes: float = math.inf
    tokens: float = math.inf
    code_units: float = math.inf
    """Of UTF-16, which is how a JavaScript host counts."""

    def allows(self, hits: Sequence[Hit]) -> bool:
        left = self.less(rendered(hits))
        return len(hits) <= self.hits and min(left.bytes, left.tokens, left.code_units) >= 0

    def less(self, text: str) -> "Limit":
        return Limit(
            self.hits,
            self.bytes - len(text.encode(errors="replace")),
            self.tokens - estimate_tokens(text),
            self.code_units - len(text.encode("utf-16-le", "surrogatepass")) // 2,
        )

    def within(self, other: "Limit") -> "Limit":
        return Limit(*map(min, vars(self).values(), vars(other).values()))


NO_LIMIT = Limit()


class Budget:
    """What one injection may still take.

    `host` is the host's cap on one answer. `session_tokens` is what is left of the session's
    allowance. Only excerpts are refused for that, since nobody chose to have them recalled.
    """

    def __init__(self, host: Limit = NO_LIMIT, session_tokens: float = math.inf) -> None:
        self.host = host
        self._session_tokens = session_tokens

    def spend(self, text: str) -> None:
        self.host = self.host.less(text)
        self._session_tokens -= estimate_tokens(text)

    def limit(self, own: Limit, *, for_excerpts: bool = False) -> Limit:
        session = Limit(tokens=self._session_tokens) if for_excerpts else NO_LIMIT
        return own.within(self.host.less(_HEADING)).within(session)

    def take(self, hits: Sequence[Hit]) -> None:
        self.spend("".join(f"{hit_line(hit)}\n" for hit in hits))


def fit(
    hits: Iterable[Hit],
    limit: Limit,
    *,
    after: Sequence[Hit] = (),
    titles_only: bool = False,
    terms: Collection[str] = (),
) -> list[Hit]:
    """Each hit that fits, in order and in its fullest form. `after` shares the limit with them.

    A hit that follows another is left out with that one. `terms` choose a long text's passage.
    """
    fitted, dropped = list(after), set()
    for hit in hits:
        forms = _forms(hit, limit, terms, titles_only=titles_only)
        form = next((x for x in forms if limit.allows([*fitted, x])), None)
        if form is None or hit.follows in dropped:
            dropped.add(hit.id)
        else:
            fitted.append(form)
    return fitted[len(after) :]


def fit_titles_first(hits: Sequence[Hit], limit: Limit, *, after: Sequence[Hit]) -> list[Hit]:
    """Like `fit`, but every title has its place before any text takes the room of the others."""
    fitted = fit(hits, limit, after=after, titles_only=True)
    for at, hit in enumerate(fitted):
        fuller = [*fitted[:at], replace(hit, is_title_only=False), *fitted[at + 1 :]]
        if limit.allows([*after, *fuller]):
            fitted[at] = fuller[at]
    return fitted


def _forms(hit: Hit, limit: Limit, terms: Collection[str], *, titles_only: bool) -> Iterator[Hit]:
    if titles_only and hit.parts:
        # Its opening is only the problem.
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
                yield replace(hit, text=passage, marks=(*hit.marks, PASSAGE_MARK))
    yield replace(hit, is_title_only=True)
