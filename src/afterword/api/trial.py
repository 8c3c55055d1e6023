"""A tried prompt: what automatic recall would inject for it, and why the rest is left out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from afterword.api.reader import Reader
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.validation import MAX_LABEL_CHARACTERS
from afterword.recall.hits import build_hits
from afterword.recall.misses import Miss, missed_memories
from afterword.recall.misses import Reason as Reason
from afterword.recall.query import Query, prompt_query
from afterword.records import Context, Hit, Trust
from afterword.runtime.workspace import Workspace
from afterword.text.prompt_directives import is_private, parse_prompt
from afterword.text.similarity import term_set
from afterword.text.titles import truncate
from afterword.text.token_estimate import estimate_tokens
from afterword.text.tokenize import total_salience

THRESHOLD_SCORE = 50
"""The score that a memory must reach."""

_SEARCHED = 20
_MAX_FROM_HISTORY = 3
_MIN_SALIENCE = 2.5
_COMPARED_CHARACTERS = 40
_MAX_LOGIT = 30.0


@dataclass(frozen=True)
class LeftOut:
    """A record that is near the prompt and would not be injected."""

    hit: Hit
    reason: Reason
    score: int | None = None
    """The gate's probability in percent, if the gate scored it."""
    project: str | None = None
    """The id of its project, if that is another."""
    project_name: str | None = None


@dataclass(frozen=True)
class Trial:
    """The result of trying a prompt."""

    context: Context
    left_out: Sequence[LeftOut]
    trigger: str
    """The prompt as a trigger that can be added to a memory. Empty for a private prompt."""

    @property
    def tokens(self) -> int:
        return estimate_tokens(self.context.text)


def try_prompt(workspace: Workspace, prompt: str) -> Trial:
    reader, words = Reader(workspace), parse_prompt(prompt).query
    context = reader.context(prompt)
    trigger = "" if is_private(prompt) else truncate(words, MAX_LABEL_CHARACTERS)
    if context.retrieved is None:
        return Trial(context, (), trigger)
    injected, embedder = {hit.id for hit in context.hits}, workspace.runtime.embedder()
    with workspace.read() as txn:
        tables, view, limit = txn.tables, txn.view, txn.settings.recall_limit
        query = prompt_query(
            words,
            lambda: tables.messages.last_reply(view),
            lambda text: Query.of(text, embedder, is_repeated=True),
        )
        assert query, "A search ran, so it is no small talk."
        misses = missed_memories(tables, view, query, limit, injected, context.retrieved)
        memories = [_left_out(txn, x) for x in misses]
    known = injected | {x.hit.id for x in memories}
    # An exchange begins like its prompt, and a prompt like the candidate that was taken from it.
    starts = {_start(hit) for hit in (*context.hits, *(x.hit for x in memories))}
    others = []
    for hit in reader.recall(words, _SEARCHED, remote=False):
        is_new = hit.id not in known and _start(hit) not in starts
        if is_new and hit.trust in (Trust.HISTORY, Trust.EXTERNAL) and _says_much(hit):
            starts.add(_start(hit))
            reason = Reason.OVER_BUDGET if hit.id in context.retrieved else Reason.HISTORY
            others.append(LeftOut(hit, reason))
    return Trial(context, [*memories, *others[:_MAX_FROM_HISTORY]], trigger)


def _left_out(txn: ReadTransaction, miss: Miss) -> LeftOut:
    [hit] = build_hits(txn.tables, [miss.record])
    if miss.reason is Reason.OTHER_PROJECT and (project := miss.record.project):
        return LeftOut(hit, miss.reason, None, project, txn.tables.projects.name(project))
    if miss.logit is None:
        return LeftOut(hit, miss.reason)
    # Rounded down, so that one just below the threshold does not seem to reach it.
    return LeftOut(hit, miss.reason, int(100 / (1 + math.exp(min(-miss.logit, _MAX_LOGIT)))))


def _start(hit: Hit) -> str:
    return hit.text.partition("\n")[0][:_COMPARED_CHARACTERS]


def _says_much(hit: Hit) -> bool:
    """False for "ok" and "Done.", which a search finds for the messages around them."""
    return total_salience(term_set(hit.text[:1000])) >= _MIN_SALIENCE
