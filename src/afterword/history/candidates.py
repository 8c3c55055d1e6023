"""Queues statements from conversations as candidates. None becomes a memory without review."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from afterword.memory import rejected_text
from afterword.memory.skills import skill_name
from afterword.memory.write_transaction import WriteTransaction
from afterword.recall.query import Query
from afterword.records import Kind, Memory, Message, MessageMetadata, State, Trust
from afterword.store.revision_log import SUGGEST
from afterword.text.prompt_directives import parse_prompt
from afterword.text.secrets import REDACTED
from afterword.text.similarity import term_set
from afterword.text.statements import ExtractedStatement, same_statement
from afterword.text.statements.reversals import (
    assertions,
    find_contradicting_span,
    retracts,
    reverses,
)
from afterword.text.tokenize import salience

MAX_PENDING = 200
MAX_EVIDENCE = 10
SCORE_PER_SESSION = 0.25
_TOP_K = 5
_MATCH_TERMS = 24
_MAX_POSTINGS = 200
_MAX_COMPARED = 30
_MAX_OBJECTION_CHARACTERS = 2000
_TURN_MESSAGES = 100


def update_queue(
    txn: WriteTransaction, messages: Sequence[tuple[Message, Sequence[ExtractedStatement]]]
) -> int:
    """Update the review queue from a session's new messages, given in order.

    Expires the candidates that a message reverses, and returns how many were added.
    """
    added = 0
    pending = None
    for message, findings in messages:
        if is_from_person(message.role, message.metadata):
            pending = txn.tables.memories.candidates(txn.view) if pending is None else pending
            contradicted = _reversed_by(txn, message, pending)
            for candidate in contradicted:
                txn.save(replace(candidate, expires=message.time), SUGGEST)
            findings = findings or _find_objections(txn, message)
            added += sum(suggest(txn, each, message) for each in findings)
            if contradicted or findings:
                pending = None
    return added


def is_from_person(role: str, metadata: MessageMetadata | None) -> bool:
    """Whether a message is the person's own: a user message that is not rewound or scripted."""
    return role == "user" and not (metadata and (metadata.is_rewound or metadata.is_scripted))


def suggest(txn: WriteTransaction, finding: ExtractedStatement, message: Message) -> bool:
    """Queue a finding, or raise the score of an equivalent candidate. Returns True if it is new."""
    memories = txn.tables.memories
    expires = message.time + finding.lifetime if finding.lifetime else None
    candidate = replace(
        txn.draft(finding.text),
        trust=Trust.PENDING,
        kind=finding.kind,
        created=message.time,
        updated=message.time,
        expires=expires,
        evidence=(message.id,),
        score=finding.score,
    )
    metadata = message.metadata or MessageMetadata()
    origin = replace(candidate.provenance, branch=metadata.branch, folder=metadata.folder)
    candidate = replace(candidate, provenance=origin)
    if finding.is_personal:
        candidate = replace(candidate, project=None, task=None, derived_from=message.project)
    if candidate.is_expired or rejected_text.has_rejected_text(txn, candidate):
        return False
    terms = Query.of(finding.text, None).terms[:_MATCH_TERMS]
    equivalent = _find_equivalent(txn, finding.text, terms)
    # A memory or a verdict, even one since forgotten, means that the person has dealt with it.
    if any(x.score is None or x.state in (State.REJECTED, State.APPLIED) for x in equivalent):
        return False
    if pending := next((x for x in equivalent if x.state is State.LIVE and not x.is_expired), None):
        _reinforce(txn, pending, candidate, message)
        return False
    # So does a candidate's earlier text, if they reworded it before their verdict.
    if any(same_statement(x, finding.text) for x in memories.former_texts(txn.view, terms)):
        return False
    if _is_reversed_since(txn, message, finding.text, terms):
        return False
    if weakest := memories.lowest_candidate(txn.view, MAX_PENDING):
        if (weakest.score or 0) >= finding.score:
            return False
        txn.save(replace(weakest, state=State.FORGOTTEN), SUGGEST)
    txn.save(candidate, SUGGEST)
    return True


def _find_objections(txn: WriteTransaction, message: Message) -> list[ExtractedStatement]:
    """Return a finding if the message contradicts a confirmed memory.

    Only the person can replace such a memory.
    """
    memories = txn.tables.memories
    if len(message.text) > _MAX_OBJECTION_CHARACTERS or not memories.sizes(txn.view):
        return []
    for memory in memories.most_overlapping(txn.view, term_set(message.text), _TOP_K):
        is_earlier = memory.trust is Trust.CONFIRMED and memory.updated < message.time
        if (
            is_earlier
            and memory.is_active
            and (statement := find_contradicting_span(message.text, memory.text))
        ):
            is_own_memory = parse_prompt(message.text).fact is not None
            return (
                []
                if is_own_memory or REDACTED in statement
                else [ExtractedStatement(statement, memory.kind, 1.0)]
            )
    return []


def _reversed_by(
    txn: WriteTransaction, message: Message, pending: Sequence[Memory]
) -> list[Memory]:
    """Return the pending candidates that the message retracts or contradicts."""
    earlier = [each for each in pending if each.updated <= message.time]
    claims = assertions(message.text) if earlier else []
    retracted = _previous_prompt_id(txn, message) if earlier and retracts(message.text) else None
    return [
        each
        for each in earlier
        if each.evidence == (retracted,) or any(reverses(x, each.text) for x in claims)
    ]


def _previous_prompt_id(txn: WriteTransaction, message: Message) -> str | None:
    """Return the id of the person's message before this one."""
    around = txn.tables.messages.around(message, _TURN_MESSAGES)
    ids = [each.id for each in around if each.role == "user"]
    return next((one for one, following in pairwise(ids) if following == message.id), None)


def _is_reversed_since(
    txn: WriteTransaction, message: Message, text: str, terms: Sequence[str]
) -> bool:
    """Whether a later message already in history reverses the text.

    Session logs are read in any order.
    """
    messages = txn.tables.messages
    prefixes = messages.extent(txn.view, roles=["user"]).prefixes
    shared_terms = Counter(
        doc
        for term in terms
        if salience(term) > 0.5
        for prefix in prefixes
        for doc in messages.index.postings(prefix + term, _MAX_POSTINGS)
    )
    nearest = messages.searchable(txn.view, (x for x, _ in shared_terms.most_common(_MAX_COMPARED)))
    return any(
        reverses(assertion, text)
        for later in nearest.values()
        if later.time > message.time and is_from_person(later.role, later.metadata)
        for assertion in assertions(later.text)
    )


def _find_equivalent(txn: WriteTransaction, text: str, terms: Sequence[str]) -> list[Memory]:
    """Return the memories and candidates that have this text or make the same statement."""
    memories = txn.tables.memories
    nearest = memories.most_overlapping(txn.view, terms, _TOP_K)
    exact = filter(txn.view.covers, memories.with_text(text))
    return [*exact, *(each for each in nearest if same_statement(each.text, text))]


def _reinforce(txn: WriteTransaction, candidate: Memory, repeat: Memory, message: Message) -> None:
    """Add the message to a candidate's evidence and raise its score, once per session."""
    sessions = {each.session for each in txn.evidence(candidate)}
    if message.session in sessions or len(candidate.evidence) >= MAX_EVIDENCE:
        return
    reinforced = replace(
        candidate,
        evidence=(*candidate.evidence, message.id),
        score=(candidate.score or 0) + SCORE_PER_SESSION,
        updated=max(candidate.updated, message.time),
        expires=candidate.expires and repeat.expires and max(candidate.expires, repeat.expires),
    )
    if candidate.kind is Kind.PROCEDURE:
        reinforced = replace(reinforced, skill=candidate.skill or skill_name(candidate))
    txn.save(reinforced, SUGGEST)
