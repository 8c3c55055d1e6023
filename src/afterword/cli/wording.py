"""What a person reads in the terminal, where it differs from what a model or a program reads."""

import re
from collections.abc import Sequence

from afterword.records import Author, Hit, Kind, Role, State, Trust
from afterword.text.escaping import replace_unquoted

UNREVIEWED = "unreviewed"

# The library words its messages for a model, which passes them on.
_PHRASES = {
    "The person can ": "You can ",
    ", the person can ": ", you can ",
    "Only the person can ": "Only you can ",
    "until the person runs ": "until you run ",
    "have the person remove ": "remove ",
    " is a proposal. Approve or reject it first.": (
        " is unreviewed. Keep or remove it first, with `afterword review`."
    ),
    "Reject the proposal.": "Remove the unreviewed change.",
    "Or reject this proposal.": "Or remove this unreviewed change.",
    " is a message in history, not a memory.": (
        " is a message in history, not a memory. Use `afterword remember` to keep what it says, "
        "or `afterword forget` to remove it."
    ),
    "Give a new text or another field.": 'Add --text "...", or another option.',
    "proposal waits for review": "memory is unreviewed",
    "proposals wait for review": "memories are unreviewed",
}
_ROLES = {Role.PERSON: "You said"}


def to_person(message: str) -> str:
    """Reword one of the library's messages. Not for stored text."""
    return replace_unquoted("|".join(map(re.escape, _PHRASES)), _PHRASES.__getitem__, message)


def trust_label(trust: Trust) -> str:
    return UNREVIEWED if trust in (Trust.AGENT, Trust.PENDING) else trust


def author_label(author: Author) -> str:
    return "you" if author is Author.PERSON else "an agent"


def state_label(state: State, trust: Trust) -> str:
    """Say in a word or two whether a record is in use."""
    if state in (State.LIVE, State.HELD):
        return UNREVIEWED if trust_label(trust) == UNREVIEWED else "in use"
    return {State.SUPERSEDED: "replaced", State.APPLIED: "merged"}.get(state, state)


def labelled_parts(hit: Hit) -> list[str]:
    """Return a hit's text, or its parts with their labels if it has several."""
    if len(hit.parts) < 2:
        return [hit.text]
    return [f"{_ROLES.get(x.role, x.role.capitalize())}: {x.text}" for x in hit.parts]


def removal_steps(record_id: str) -> list[str]:
    """Return the commands that answer an agent's request to remove a memory."""
    return [
        "An agent asks to remove this memory.",
        f"Keep:     afterword review keep {record_id}",
        f"Remove:   afterword review approve {record_id}",
    ]


def next_steps(hits: Sequence[Hit], record_id: str = "ID") -> list[str]:
    """Return the commands that keep, correct and remove these hits, as far as any applies."""
    excerpts = [x for x in hits if x.parts]
    memories = [x for x in hits if not x.parts and x.kind in list(Kind)]
    messages = [x for x in hits if x.trust is Trust.HISTORY and x.kind in ("user", "assistant")]
    can_keep = excerpts or any(trust_label(x.trust) == UNREVIEWED for x in memories)
    steps = [
        (can_keep, f"Keep:     afterword review keep {record_id}"),
        (excerpts or memories, f'Correct:  afterword update {record_id} --text "..."'),
        (excerpts or memories or messages, f"Remove:   afterword forget {record_id}"),
    ]
    return [line for applies, line in steps if applies]
