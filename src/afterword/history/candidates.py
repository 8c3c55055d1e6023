"""Queues what a conversation suggests is worth keeping. Nothing here becomes memory by itself."""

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
from afterword.text.prompt_directives import read_prompt
from afterword.text.secrets import REDACTED
from afterword.text.similarity import term_set
from afterword.text.statements import Finding, same_statement
from afterword.text.statements.reversals import assertions, objection, retracts, reverses
from afterword.text.tokenize import salience

MAX_WAITING = 200
MAX_EVIDENCE = 10
RISE_PER_SESSION = 0.25
_NEAREST = 5
_MATCH_TERMS = 24
_MOST_POSTINGS = 200
_MOST_COMPARED = 30
_MOST_OBJECTION_CHARACTERS = 2000
_TURN_MESSAGES = 100


def update_queue(txn: WriteTransaction, said: Sequence[tuple[Message, Sequence[Finding]]]) -> int:
    """Take in one session's new messages, in order. Returns how many candidates were added."""
    added = 0
    waiting = None
    for message, findings in said:
        if speaks_for_person(message.role, message.metadata):
            waiting = txn.tables.memories.candidates(txn.view) if waiting is None else waiting
            lapsed = _reversed_by(txn, message, waiting)
            for candidate in lapsed:
                txn.save(replace(candidate, expires=message.time), SUGGEST)
            findings = findings or _objections(txn, message)
            added += sum(suggest(txn, each, message) for each in findings)
            if lapsed or findings:
                waiting = None
    return added


def speaks_for_person(role: str, metadata: MessageMetadata | None) -> bool:
    """A rewound turn and a script's prompt do not."""
    return role == "user" and not (metadata and (metadata.is_rewound or metadata.is_scripted))


def suggest(txn: WriteTransaction, finding: Finding, message: Message) -> bool:
    """Queue a finding, or strengthen the candidate that says the same. True if it is new."""
    memories = txn.tables.memories
    expires = message.time + finding.lasts if finding.lasts else None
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
    said = message.metadata or MessageMetadata()
    origin = replace(candidate.provenance, branch=said.branch, folder=said.folder)
    candidate = replace(candidate, provenance=origin)
    if finding.is_personal:
        candidate = replace(candidate, project=None, task=None, derived_from=message.project)
    if candidate.is_expired or rejected_text.repeats(txn, candidate):
        return False
    terms = Query.of(finding.text, None).terms[:_MATCH_TERMS]
    same = _same(txn, finding.text, terms)
    # A memory or a verdict, even one since forgotten, means that the person has dealt with it.
    if any(x.score is None or x.state in (State.REJECTED, State.APPLIED) for x in same):
        return False
    if waiting := next((x for x in same if x.state is State.LIVE and not x.is_expired), None):
        _strengthen(txn, waiting, candidate, message)
        return False
    # So does a text that they reworded before their verdict.
    if any(same_statement(x, finding.text) for x in memories.former_texts(txn.view, terms)):
        return False
    if _is_reversed_since(txn, message, finding.text, terms):
        return False
    if weakest := memories.weakest_candidate(txn.view, MAX_WAITING):
        if (weakest.score or 0) >= finding.score:
            return False
        txn.save(replace(weakest, state=State.FORGOTTEN), SUGGEST)
    txn.save(candidate, SUGGEST)
    return True


def _objections(txn: WriteTransaction, message: Message) -> list[Finding]:
    """Words that go against a confirmed memory, which only the person can replace."""
    memories = txn.tables.memories
    if len(message.text) > _MOST_OBJECTION_CHARACTERS or not memories.sizes(txn.view):
        return []
    for memory in memories.nearest(txn.view, term_set(message.text), _NEAREST):
        is_earlier = memory.trust is Trust.CONFIRMED and memory.updated < message.time
        if is_earlier and memory.is_active and (words := objection(message.text, memory.text)):
            is_own_memory = read_prompt(message.text).fact is not None
            return [] if is_own_memory or REDACTED in words else [Finding(words, memory.kind, 1.0)]
    return []


def _reversed_by(
    txn: WriteTransaction, message: Message, waiting: Sequence[Memory]
) -> list[Memory]:
    earlier = [each for each in waiting if each.updated <= message.time]
    stated = assertions(message.text) if earlier else []
    retracted = _previous(txn, message) if earlier and retracts(message.text) else None
    return [
        each
        for each in earlier
        if each.evidence == (retracted,) or any(reverses(x, each.text) for x in stated)
    ]


def _previous(txn: WriteTransaction, message: Message) -> str | None:
    """The id of the person's message before this one."""
    around = txn.tables.messages.around(message, _TURN_MESSAGES)
    ids = [each.id for each in around if each.role == "user"]
    return next((one for one, following in pairwise(ids) if following == message.id), None)


def _is_reversed_since(
    txn: WriteTransaction, message: Message, text: str, terms: Sequence[str]
) -> bool:
    """Whether a later message that is in history already reverses it. Logs come in any order."""
    messages = txn.tables.messages
    prefixes = messages.extent(txn.view, roles=["user"]).prefixes
    sharing = Counter(
        doc
        for term in terms
        if salience(term) > 0.5
        for prefix in prefixes
        for doc in messages.index.holders(prefix + term, _MOST_POSTINGS)
    )
    nearest = messages.searchable(txn.view, (x for x, _ in sharing.most_common(_MOST_COMPARED)))
    return any(
        reverses(assertion, text)
        for later in nearest.values()
        if later.time > message.time and speaks_for_person(later.role, later.metadata)
        for assertion in assertions(later.text)
    )


def _same(txn: WriteTransaction, text: str, terms: Sequence[str]) -> list[Memory]:
    memories = txn.tables.memories
    nearest = memories.nearest(txn.view, terms, _NEAREST)
    exact = filter(txn.view.covers, memories.with_text(text))
    return [*exact, *(each for each in nearest if same_statement(each.text, text))]


def _strengthen(txn: WriteTransaction, candidate: Memory, repeat: Memory, message: Message) -> None:
    sessions = {each.session for each in txn.evidence(candidate)}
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
    txn.save(risen, SUGGEST)
