"""Condenses a session's stored messages into the bounded parts that a model reads.

History is redacted and has no private turn, so neither reaches a part.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from afterword.distill.request import to_json
from afterword.history.excerpts.rounds import Round, lines_of, rounds_of
from afterword.records import Action, Message
from afterword.text.command_words import working_words
from afterword.text.passages import abridge
from afterword.text.small_talk import is_small_talk
from afterword.text.token_estimate import estimate_tokens

PART_TOKENS = 12_000
TYPED, SCRIPTED, PASTED, FAILED = "person", "script", "pasted", "failed"
ERROR_SEPARATOR = " → "

_TYPED_TOKENS = 600
_PASTED_TOKENS = 200
_REPLY_TOKENS = 600
_INTERIM_TOKENS = 150
_COMMAND_TOKENS = 50
_ERROR_TOKENS = 60
_MAX_COMMANDS = 12
_MAX_INTERIM = 4
_MAX_FILES = 6
# A shorter message before the last one only says what the agent is about to do.
_MIN_INTERIM_CHARACTERS = 300


class Line(NamedTuple):
    """One thing that was said or done, as the model reads it."""

    label: str
    text: str
    message: Message


@dataclass(frozen=True)
class SessionPart:
    """Consecutive rounds of a session."""

    messages: Sequence[Message]
    lines: Sequence[Line]

    @property
    def data(self) -> list[list[str]]:
        return [[line.label, line.text] for line in self.lines]

    @property
    def tokens(self) -> int:
        return estimate_tokens(to_json(self.data))

    @property
    def is_trivial(self) -> bool:
        """Whether it is only small talk, and not worth a request."""
        requests = [x for x in self.lines if x.message.role == "user"]
        has_work = any(x.label not in (TYPED, "agent") for x in self.lines)
        return not self.lines or (
            bool(requests) and not has_work and all(is_small_talk(x.text) for x in requests)
        )


def parts_of(messages: Sequence[Message]) -> Iterator[SessionPart]:
    """Split messages, given in order of time, into parts of at most about `PART_TOKENS`."""
    kept: list[Message] = []
    lines: list[Line] = []
    size = 0
    for current in rounds_of(messages):
        added = [line for line in _lines(current) if line.text]
        tokens = sum(estimate_tokens(line.text) for line in added)
        if lines and size + tokens > PART_TOKENS:
            yield SessionPart(kept, lines)
            kept, lines, size = [], [], 0
        kept, lines, size = [*kept, *current.messages], [*lines, *added], size + tokens
    yield SessionPart(kept, lines)


def _lines(current: Round) -> Iterator[Line]:
    if prompt := current.prompt:
        label = SCRIPTED if current.is_scripted else TYPED
        yield Line(label, abridge(current.typed, _TYPED_TOKENS), prompt)
        pasted = [x for x in current.prompt_text.splitlines() if x.strip() not in current.typed]
        yield Line(PASTED, abridge("\n".join(pasted), _PASTED_TOKENS), prompt)
    for message, action in _telling_commands(current):
        command = abridge(action.text, _COMMAND_TOKENS)
        if action.outcome == "failed":
            error = abridge(action.error, _ERROR_TOKENS)
            yield Line(FAILED, f"{command}{ERROR_SEPARATOR}{error}", message)
        else:
            yield Line("refused" if action.outcome == "refused" else "ran", command, message)
    if current.edited:
        paths = ", ".join(sorted(current.edited)[:_MAX_FILES])
        yield Line("edited", paths, current.messages[-1])
    interim = [x for x in current.replies[:-1] if len(x.text) >= _MIN_INTERIM_CHARACTERS]
    for reply in interim[-_MAX_INTERIM:]:
        yield Line("agent", abridge("\n".join(lines_of(reply)), _INTERIM_TOKENS), reply)
    for reply in current.replies[-1:]:
        yield Line("agent", abridge("\n".join(current.answer), _REPLY_TOKENS), reply)


def _telling_commands(current: Round) -> list[tuple[Message, Action]]:
    """Return the distinct commands that did work. Of too many, those nearest after a failure."""
    distinct = {
        (words, action.outcome): (message, action)
        for message, action in current.actions
        if action.kind == "command" and (words := working_words(action.text))
    }
    commands, distance, distances = [*distinct.values()], len(distinct), []
    for _, action in commands:
        distance = 0 if action.outcome in ("failed", "refused") else distance + 1
        distances.append(distance)
    kept = sorted(range(len(commands)), key=lambda n: (distances[n], -n))[:_MAX_COMMANDS]
    return [commands[n] for n in sorted(kept)]
