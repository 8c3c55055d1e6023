"""Derives discussion excerpts: the conclusion of a session about one subject."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from afterword.history.excerpts.exchanges import problem_of
from afterword.history.excerpts.rounds import Round, excerpt_of
from afterword.records import Excerpt, ExcerptKind, Message, Part, Role
from afterword.text.passages import abridge
from afterword.text.small_talk import is_small_talk
from afterword.text.token_estimate import estimate_tokens
from afterword.text.tokenize import salience, terms

MAX_ROUNDS = 12
_MIN_ROUNDS = 2
_SUBJECT_TOKENS = 35
_CONCLUSION_TOKENS = 400
_MESSAGE_TOKENS = 280
_MIN_COHESION = 0.6


def derive_discussion(rounds: Sequence[Round]) -> Excerpt | None:
    """Return the discussion excerpt of a whole session's rounds, or None if it is no discussion."""
    dialogue = [each for each in rounds if each.typed and each.replies and not each.is_scripted]
    editing = sum(any(x.kind == "edit" for _, x in each.actions) for each in rounds)
    # A session that mostly edits files ends with its last task, not with a conclusion.
    is_discussion = _MIN_ROUNDS <= len(dialogue) <= MAX_ROUNDS and editing <= len(dialogue) / 3
    if not is_discussion or _cohesion(dialogue) < _MIN_COHESION:
        return None
    conclusion: list[tuple[Part, Message]] = []
    size = 0
    for part, message in reversed([pair for each in dialogue for pair in _parts_of(each)][1:]):
        size += estimate_tokens(part.text)
        if size > _CONCLUSION_TOKENS:
            break
        conclusion.insert(0, (part, message))
    parts = [*problem_of(dialogue[0], _SUBJECT_TOKENS), *(part for part, _ in conclusion)]
    quoted = [dialogue[0].messages[0], *(message for _, message in conclusion)]
    return excerpt_of(ExcerptKind.DISCUSSION, parts, quoted, dialogue[-1].time)


def _parts_of(current: Round) -> Iterator[tuple[Part, Message]]:
    """Yield the round's prompt and last reply, abridged, unless they are small talk."""
    for role, text, message in (
        (Role.PERSON, current.typed, current.messages[0]),
        (Role.ASSISTANT, " ".join(current.answer), current.replies[-1]),
    ):
        if not is_small_talk(text):
            yield Part(role, abridge(text, _MESSAGE_TOKENS)), message


def _cohesion(dialogue: Sequence[Round]) -> float:
    """Return the fraction of rounds that share two or more salient terms with the previous one."""
    subjects = [
        {x for part, _ in _parts_of(each) for x in terms(part.text) if salience(x) > 0.5}
        for each in dialogue
    ]
    links = [len(first & second) >= 2 for first, second in pairwise(subjects) if second]
    return sum(links) / len(links) if links else 0.0
