"""Discussions: what a session about one subject concluded."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from afterword.history.excerpts.exchanges import problem_of
from afterword.history.excerpts.rounds import Round, excerpt_of
from afterword.records import Excerpt, ExcerptKind, Message, Part, Role
from afterword.text.display import estimate_tokens
from afterword.text.passages import abridged
from afterword.text.small_talk import is_chatter
from afterword.text.tokenize import salience, terms

MOST_ROUNDS = 12
_FEWEST_ROUNDS = 2
_SUBJECT_TOKENS = 35
_CONCLUSION_TOKENS = 400
_MESSAGE_TOKENS = 280
_LEAST_COHESION = 0.6


def discussion(rounds: Sequence[Round]) -> Excerpt | None:
    """`rounds` is a whole session."""
    talk = [each for each in rounds if each.typed and each.replies and not each.is_scripted]
    editing = sum(any(x.kind == "edit" for _, x in each.actions) for each in rounds)
    # A session of work ends with its last chore, and not with a conclusion.
    is_talk = _FEWEST_ROUNDS <= len(talk) <= MOST_ROUNDS and editing <= len(talk) / 3
    if not is_talk or _cohesion(talk) < _LEAST_COHESION:
        return None
    conclusion: list[tuple[Part, Message]] = []
    size = 0
    for part, message in reversed([said for each in talk for said in _said(each)][1:]):
        size += estimate_tokens(part.text)
        if size > _CONCLUSION_TOKENS:
            break
        conclusion.insert(0, (part, message))
    parts = [*problem_of(talk[0], _SUBJECT_TOKENS), *(part for part, _ in conclusion)]
    quoted = [talk[0].messages[0], *(message for _, message in conclusion)]
    return excerpt_of(ExcerptKind.DISCUSSION, parts, quoted, talk[-1].time)


def _said(current: Round) -> Iterator[tuple[Part, Message]]:
    for role, text, message in (
        (Role.PERSON, current.typed, current.messages[0]),
        (Role.ASSISTANT, " ".join(current.answer), current.replies[-1]),
    ):
        if not is_chatter(text):
            yield Part(role, abridged(text, _MESSAGE_TOKENS)), message


def _cohesion(talk: Sequence[Round]) -> float:
    """The share of rounds that take up the words of the one before."""
    subjects = [
        {x for part, _ in _said(each) for x in terms(part.text) if salience(x) > 0.5}
        for each in talk
    ]
    links = [len(first & second) >= 2 for first, second in pairwise(subjects) if second]
    return sum(links) / len(links) if links else 0.0
