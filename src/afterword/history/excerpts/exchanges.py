"""Exchanges and instructions: what one round says."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from afterword.history.excerpts.rounds import Round, excerpt_of, lines_of, metadata_of
from afterword.records import Excerpt, ExcerptKind, Message, Part, Role
from afterword.text.discourse import Marker, shows
from afterword.text.display import estimate_tokens
from afterword.text.expiry import lapses_after
from afterword.text.follow_ups import accepted_proposal, is_correction
from afterword.text.instructions import find_instructions
from afterword.text.passages import abridged, passages
from afterword.text.query_extraction import focus
from afterword.text.sentences import is_question
from afterword.text.small_talk import is_chatter

PASSAGE_TOKENS = 130
_SUBJECT_TOKENS = 70
_PROBLEM_TOKENS = 30
_ERROR_TOKENS = 35
_MOST_PASSAGES = 5
# A shorter message before the last one only says what the agent is about to do.
_LEAST_INTERIM_CHARACTERS = 600
_LEAST_ANSWER_TOKENS = 12


def instructions(current: Round) -> list[Excerpt]:
    """All that may be one. Their priors say which are."""
    if current.is_scripted or not (current.prompt and current.typed):
        return []
    found = []
    for text in find_instructions(current.said):
        parts = [Part(Role.PERSON, text)]
        excerpt = excerpt_of(ExcerptKind.INSTRUCTION, parts, [current.prompt], current.time)
        found.append(replace(excerpt, expires=_lapses(text, current.time)))
    return found


def exchanges(current: Round, previous: Round | None, stated: list[Excerpt]) -> Iterator[Excerpt]:
    """One for each passage of the answer. `stated` has the round's instructions."""
    subject, quoted = _subject(current, previous)
    answers = list(_answers(current))
    size = sum(estimate_tokens(text) for _, text in answers)
    if size < _LEAST_ANSWER_TOKENS and not _states_something(current, subject):
        return
    expires = min(filter(None, (each.expires for each in stated)), default=None)
    for number, (reply, text) in enumerate(answers):
        # The later passages need only enough of the subject to be understood.
        opening = (_shortened(subject) or _heading(reply, text)) if number else subject
        parts = [*opening, Part(Role.ASSISTANT, text)]
        excerpt = excerpt_of(ExcerptKind.EXCHANGE, parts, [*quoted, reply], current.time)
        # A cause stays true when the stopgap that was asked for has lapsed.
        lapses = expires is not None and not shows(Marker.REASON, text)
        yield replace(excerpt, expires=expires) if lapses else excerpt
    if quoted and not answers:
        excerpt = excerpt_of(ExcerptKind.EXCHANGE, subject, quoted, current.time)
        yield replace(excerpt, expires=expires)


def problem_of(current: Round, tokens: int) -> list[Part]:
    """What the person typed, and the error lines of what they pasted."""
    pasted = [x for x in current.said.splitlines() if x.strip() not in current.typed]
    errors = focus("\n".join(pasted), is_pasted=True).errors if pasted else ""
    parts = [
        Part(current.speaker, abridged(current.typed, tokens)),
        Part(Role.ERROR, abridged(errors, _ERROR_TOKENS)),
    ]
    return [part for part in parts if part.text]


def _subject(current: Round, previous: Round | None) -> tuple[list[Part], list[Message]]:
    if not (current.prompt and current.said):
        return [], []
    own = problem_of(current, _SUBJECT_TOKENS)
    is_next = not metadata_of(current.prompt).follows_gap
    if previous and is_next and (leans_on := _leans_on(current, previous)) is not None:
        asked = problem_of(previous, _PROBLEM_TOKENS)
        quoted = [previous.prompt] if asked and previous.prompt else []
        if leans_on:
            asked, quoted = (
                [*asked, Part(Role.ASSISTANT, leans_on)],
                [*quoted, previous.replies[-1]],
            )
        return [*asked, *own], [*quoted, current.prompt]
    return own, [current.prompt] if own else []


def _leans_on(current: Round, previous: Round) -> str | None:
    """The proposal that it accepts, "" if it corrects the last prompt, and else None."""
    if is_correction(current.typed):
        return ""
    return accepted_proposal(current.typed, previous.replies[-1].text) if previous.replies else None


def _shortened(subject: list[Part]) -> list[Part]:
    return [Part(role, abridged(text, _PROBLEM_TOKENS)) for role, text in subject[:1]]


def _heading(reply: Message, passage: str) -> list[Part]:
    """A plan's title, which stands in for the prompt that it lacks."""
    title = reply.text.partition("\n")[0]
    is_missing = title.startswith("#") and title not in passage
    return [Part(Role.ASSISTANT, abridged(title, _PROBLEM_TOKENS))] if is_missing else []


def _answers(current: Round) -> Iterator[tuple[Message, str]]:
    """The last reply first, as it has the outcome."""
    interim = [x for x in current.replies[:-1] if len(x.text) >= _LEAST_INTERIM_CHARACTERS]
    left = _MOST_PASSAGES
    for reply in [*current.replies[-1:], *reversed(interim)]:
        lines = current.answer if reply is current.replies[-1] else lines_of(reply)
        found = list(passages(lines, PASSAGE_TOKENS))
        if len(found) > left:
            found[left - 1 : -1] = []
        yield from ((reply, text) for text in found)
        if (left := left - len(found)) <= 0:
            return


def _states_something(current: Round, subject: list[Part]) -> bool:
    """Whether it is worth keeping with next to no answer."""
    if len(subject) > 1:
        return True
    # Even "Yes." answers a question.
    is_empty = is_chatter(current.typed) or current.is_chore
    return not is_empty and bool(current.replies or not is_question(current.typed))


def _lapses(text: str, time: datetime) -> datetime | None:
    span = lapses_after(text)
    return time + span if span else None
