"""Derives exchange and instruction excerpts from one round."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from afterword.history.excerpts.rounds import Round, excerpt_of, lines_of, metadata_of
from afterword.records import Excerpt, ExcerptKind, Message, Part, Role
from afterword.text.discourse import Marker, has_marker
from afterword.text.expiry import expires_after
from afterword.text.follow_ups import accepted_suggestion, is_correction
from afterword.text.instructions import find_instructions
from afterword.text.passages import abridge, split_passages
from afterword.text.query_extraction import extract_query
from afterword.text.sentences import is_question
from afterword.text.small_talk import is_small_talk
from afterword.text.token_estimate import estimate_tokens

PASSAGE_TOKENS = 130
_SUBJECT_TOKENS = 70
_PROBLEM_TOKENS = 30
_ERROR_TOKENS = 35
_MAX_PASSAGES = 5
# A shorter message before the last one only says what the agent is about to do.
_MIN_INTERIM_CHARACTERS = 600
_MIN_ANSWER_TOKENS = 12


def derive_instructions(current: Round) -> list[Excerpt]:
    """Return an excerpt for each possible instruction in the prompt. Priors filter them later."""
    if current.is_scripted or not (current.prompt and current.typed):
        return []
    found = []
    for text in find_instructions(current.prompt_text):
        parts = [Part(Role.PERSON, text)]
        excerpt = excerpt_of(ExcerptKind.INSTRUCTION, parts, [current.prompt], current.time)
        found.append(replace(excerpt, expires=_expiry(text, current.time)))
    return found


def derive_exchanges(
    current: Round, previous: Round | None, stated: list[Excerpt]
) -> Iterator[Excerpt]:
    """Yield an excerpt for each passage of the answer. `stated` is the round's instructions."""
    subject, quoted = _subject(current, previous)
    answers = list(_answer_passages(current))
    size = sum(estimate_tokens(text) for _, text in answers)
    if size < _MIN_ANSWER_TOKENS and not _is_informative(current, subject):
        return
    expires = min(filter(None, (each.expires for each in stated)), default=None)
    for number, (reply, text) in enumerate(answers):
        # The later passages need only enough of the subject to be understood.
        opening = (_shorten(subject) or _heading(reply, text)) if number else subject
        parts = [*opening, Part(Role.ASSISTANT, text)]
        excerpt = excerpt_of(ExcerptKind.EXCHANGE, parts, [*quoted, reply], current.time)
        # An explanation stays true after the temporary instruction has expired.
        should_expire = expires is not None and not has_marker(Marker.REASON, text)
        yield replace(excerpt, expires=expires) if should_expire else excerpt
    if quoted and not answers:
        excerpt = excerpt_of(ExcerptKind.EXCHANGE, subject, quoted, current.time)
        yield replace(excerpt, expires=expires)


def problem_of(current: Round, tokens: int) -> list[Part]:
    """Return the parts that state the problem: the typed text, and the error lines of a paste."""
    pasted = [x for x in current.prompt_text.splitlines() if x.strip() not in current.typed]
    errors = extract_query("\n".join(pasted), is_pasted=True).errors if pasted else ""
    parts = [
        Part(current.speaker, abridge(current.typed, tokens)),
        Part(Role.ERROR, abridge(errors, _ERROR_TOKENS)),
    ]
    return [part for part in parts if part.text]


def _subject(current: Round, previous: Round | None) -> tuple[list[Part], list[Message]]:
    """Return the parts that open the round's exchanges, and the messages that they quote.

    A follow-up also gets the previous prompt, and the suggestion that it accepts.
    """
    if not (current.prompt and current.prompt_text):
        return [], []
    own = problem_of(current, _SUBJECT_TOKENS)
    is_next = not metadata_of(current.prompt).follows_gap
    if previous and is_next and (accepted := _follow_up_context(current, previous)) is not None:
        context = problem_of(previous, _PROBLEM_TOKENS)
        quoted = [previous.prompt] if context and previous.prompt else []
        if accepted:
            context, quoted = (
                [*context, Part(Role.ASSISTANT, accepted)],
                [*quoted, previous.replies[-1]],
            )
        return [*context, *own], [*quoted, current.prompt]
    return own, [current.prompt] if own else []


def _follow_up_context(current: Round, previous: Round) -> str | None:
    """Return the suggestion that the prompt accepts, "" if it corrects the last one, else None."""
    if is_correction(current.typed):
        return ""
    return (
        accepted_suggestion(current.typed, previous.replies[-1].text) if previous.replies else None
    )


def _shorten(subject: list[Part]) -> list[Part]:
    return [Part(role, abridge(text, _PROBLEM_TOKENS)) for role, text in subject[:1]]


def _heading(reply: Message, passage: str) -> list[Part]:
    """Return a plan's title, to use in place of a missing prompt."""
    title = reply.text.partition("\n")[0]
    is_missing = title.startswith("#") and title not in passage
    return [Part(Role.ASSISTANT, abridge(title, _PROBLEM_TOKENS))] if is_missing else []


def _answer_passages(current: Round) -> Iterator[tuple[Message, str]]:
    """Yield the passages of the replies, the last reply first, since it has the outcome."""
    interim = [x for x in current.replies[:-1] if len(x.text) >= _MIN_INTERIM_CHARACTERS]
    remaining = _MAX_PASSAGES
    for reply in [*current.replies[-1:], *reversed(interim)]:
        lines = current.answer if reply is current.replies[-1] else lines_of(reply)
        found = list(split_passages(lines, PASSAGE_TOKENS))
        if len(found) > remaining:
            found[remaining - 1 : -1] = []
        yield from ((reply, text) for text in found)
        if (remaining := remaining - len(found)) <= 0:
            return


def _is_informative(current: Round, subject: list[Part]) -> bool:
    """Whether the prompt is worth keeping even with almost no answer."""
    if len(subject) > 1:
        return True
    # Even "Yes." answers a question.
    is_empty = is_small_talk(current.typed) or current.is_chore
    return not is_empty and bool(current.replies or not is_question(current.typed))


def _expiry(text: str, time: datetime) -> datetime | None:
    span = expires_after(text)
    return time + span if span else None
