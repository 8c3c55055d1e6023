"""Queues what a conversation suggests is worth keeping. Nothing here becomes memory by itself."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from afterword.memory.change import Change
from afterword.memory.skills import skill_name
from afterword.recall.query import Query
from afterword.records import Kind, Memory, Message, State, Trust
from afterword.store.log import SUGGEST
from afterword.text.findings import Finding, same_statement

MAX_WAITING = 200
MAX_EVIDENCE = 10
RISE_PER_SESSION = 0.25
_NEAREST = 5
_MATCH_TERMS = 24


def suggest(change: Change, finding: Finding, message: Message) -> bool:
    """Queue a finding, or strengthen the candidate that says the same. True if it is new."""
    memories = change.tables.memories
    expires = message.time + timedelta(days=finding.lasts_days) if finding.lasts_days else None
    candidate = replace(
        change.draft(finding.text),
        trust=Trust.PENDING,
        kind=finding.kind,
        created=message.time,
        updated=message.time,
        expires=expires,
        evidence=(message.id,),
        score=finding.score,
    )
    if finding.is_personal:
        candidate = replace(candidate, project=None, task=None, derived_from=message.project)
    if candidate.is_expired or memories.was_purged(finding.text, message.project):
        return False
    terms = Query.of(finding.text, None).terms[:_MATCH_TERMS]
    same = _same(change, finding.text, terms)
    # A memory or a verdict, even one since forgotten, means that the person has dealt with it.
    if any(x.score is None or x.state in (State.REJECTED, State.APPLIED) for x in same):
        return False
    if waiting := next((x for x in same if x.state is State.LIVE and not x.is_expired), None):
        _strengthen(change, waiting, candidate, message)
        return False
    # So does a text that they reworded before their verdict.
    if any(same_statement(x, finding.text) for x in memories.former_texts(change.view, terms)):
        return False
    if weakest := memories.weakest_candidate(change.view, MAX_WAITING):
        if (weakest.score or 0) >= finding.score:
            return False
        change.save(replace(weakest, state=State.FORGOTTEN), SUGGEST)
    change.save(candidate, SUGGEST)
    return True


def _same(change: Change, text: str, terms: Sequence[str]) -> list[Memory]:
    memories = change.tables.memories
    nearest = memories.nearest(change.view, terms, _NEAREST)
    exact = filter(change.view.covers, memories.with_text(text))
    return [*exact, *(each for each in nearest if same_statement(each.text, text))]


def _strengthen(change: Change, candidate: Memory, repeat: Memory, message: Message) -> None:
    sessions = {each.session for each in change.evidence(candidate)}
    if message.session in sessions or len(candidate.evidence) >= MAX_EVIDENCE:
        return
    risen = replace(
        candidate,
        evidence=(*candidate.evidence, message.id),
        score=(candidate.score or 0) + RISE_PER_SESSION,
        updated=max(candidate.updated, message.time),
        expires=candidate.expires and repeat.expires and max(candidate.expires, repeat.expires),
    )
    if candidate.kind is Kind.PROCEDURE:
        risen = replace(risen, skill=candidate.skill or skill_name(candidate))
    change.save(risen, SUGGEST)
