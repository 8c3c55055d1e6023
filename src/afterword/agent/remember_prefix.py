"""Saves the fact in a prompt that begins with `remember:`. The person typed it, so it is theirs."""

from collections.abc import Sequence
from dataclasses import astuple

from afterword.agent import activity
from afterword.agent.injection import Injection
from afterword.agent.inputs import HumanMessage, Inputs, Session
from afterword.agent.notices import Notice
from afterword.agent.session_state import OpenSessions
from afterword.errors import InvalidInput, LibraryDamaged, Refused
from afterword.recall.token_budget import Limit, fit
from afterword.records import Author, Hit
from afterword.text.prompt_directives import parse_prompt

# The share of a host's cap that the notice's hits may use, so that its instructions and the recall
# still fit.
_CAP_SHARE = 0.5


def hold_fact(sessions: OpenSessions, injection: Injection, fact: str) -> None:
    """Hold the fact, and add a notice that tells the assistant what to do with it."""
    limit = Limit(*(each * _CAP_SHARE for each in astuple(injection.cap)))
    notice, hits, line = _hold(sessions, injection.session, fact, limit)
    injection.saves.append(line)
    sessions.state(injection.session).turn.has_saved |= bool(hits)
    injection.add(notice, hits, {hit.id: ("save",) for hit in hits})


def queue_facts(
    sessions: OpenSessions, session: Session, inputs: Inputs, error: LibraryDamaged
) -> bool:
    """Queue the facts that the damage kept from being saved. Return whether there were any."""
    from afterword.maintenance.queue_when_busy import queue

    seen = sessions.state(session).turn.seen_messages
    unsaved = (x for x in inputs if isinstance(x, HumanMessage) and x.id not in seen)
    facts = [fact for x in unsaved if (fact := parse_prompt(x.text).fact)]
    for fact in facts:
        queue(sessions.workspace(session, Author.PERSON), fact, error)
    return bool(facts)


def _hold(
    sessions: OpenSessions, session: Session, fact: str, limit: Limit
) -> tuple[Notice, Sequence[Hit], activity.Activity]:
    """Return the notice, its hits, which are none if nothing was stored, and the person's line."""
    from afterword.agent.tools.render import format_outcome
    from afterword.maintenance.queue_when_busy import save_or_queue

    library = sessions.library(session, Author.PERSON)
    try:
        outcome = save_or_queue(library.workspace, fact, library.hold)
    except (InvalidInput, Refused) as error:
        notice = Notice("Save: not stored", f"{error} Tell the person; do not save it.")
        return notice, [], activity.refused(error)
    if isinstance(outcome, str):
        return (
            Notice("Save: queued", f"{outcome} Do not save it again."),
            [],
            activity.queued(outcome),
        )
    summary = "Save: needs review" if outcome.status == "held" else "Save: already stored"
    hit, *similar = fit([*library.describe([outcome.record]), *outcome.similar], limit)
    notice = Notice(summary, format_outcome(outcome, hit, similar))
    return notice, [hit, *similar], activity.written(outcome, hit)
