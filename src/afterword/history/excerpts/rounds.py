"""Groups a session's messages into rounds: a prompt and the replies that follow it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from afterword.records import (
    Action,
    Excerpt,
    ExcerptKind,
    Message,
    MessageMetadata,
    Part,
    Role,
    State,
)
from afterword.text.citations import is_citation
from afterword.text.passages import plain_lines
from afterword.text.paste_detection import typed_text
from afterword.text.prompt_directives import parse_prompt

# The middle of a longer message is pasted or generated material.
_READ_CHARACTERS = 12_000
_CHORE = r"""(?ix)(?:(?:ok(?:ay)?|yes|yeah|thx|thanks|now|please|pls|can\ you|let'?s|and|then|it|all
    |the|this|that|changes?|everything|好的?|吧|一下|代码|并)\W*)*(?:comm?it|push|提交|推送).{0,25}"""
_NO_METADATA = MessageMetadata()


@dataclass
class Round:
    """One message of the person's, or a turn that the host began, and the replies to it."""

    time: datetime
    prompt: Message | None = None
    replies: list[Message] = field(default_factory=list)
    is_scripted: bool = False

    @property
    def messages(self) -> list[Message]:
        return [self.prompt, *self.replies] if self.prompt else self.replies

    @cached_property
    def prompt_text(self) -> str:
        """The prompt's text, including pasted content."""
        if self.prompt is None:
            return ""
        request = parse_prompt(_head_and_tail(self.prompt.text))
        # After `remember:` it is a memory already, with a verdict and revisions of its own.
        return request.query if request.fact is None else ""

    @property
    def speaker(self) -> Role:
        return Role.SCRIPT if self.is_scripted else Role.PERSON

    @cached_property
    def typed(self) -> str:
        """The prompt's text without pasted content."""
        return typed_text(self.prompt_text)

    @property
    def is_chore(self) -> bool:
        """Whether the person only asked to commit or push."""
        return re.fullmatch(_CHORE, self.typed) is not None

    @cached_property
    def answer(self) -> list[str]:
        """The lines of the last reply."""
        return lines_of(self.replies[-1]) if self.replies else []

    @property
    def actions(self) -> list[tuple[Message, Action]]:
        return [(each, action) for each in self.messages for action in metadata_of(each).actions]

    @cached_property
    def edited(self) -> set[str]:
        """The paths of the files that the agent edited."""
        return {x.text for _, x in self.actions if x.kind == "edit" and x.outcome == "ok"}


def rounds_of(messages: Iterable[Message]) -> list[Round]:
    """Group messages into rounds. One that is rewound or not live is omitted, but can start one."""
    rounds: list[Round] = []
    for message in messages:
        metadata = metadata_of(message)
        if not rounds or message.role == "user" or metadata.opens_turn:
            rounds.append(Round(message.time, is_scripted=metadata.is_scripted))
        # One with a named speaker was imported from a conversation that was not with an agent.
        if message.state is State.LIVE and not (metadata.is_rewound or message.speaker):
            if message.role == "user":
                rounds[-1].prompt = message
            else:
                rounds[-1].replies.append(message)
    return rounds


def excerpt_of(
    kind: ExcerptKind, parts: Iterable[Part], quoted: Sequence[Message], time: datetime
) -> Excerpt:
    """Build an excerpt from parts of the `quoted` messages.

    `quoted` must list every source message, so that removing any of them removes the excerpt.
    """
    metadata = metadata_of(quoted[-1])
    return Excerpt(
        kind=kind,
        parts=tuple(part for part in parts if part.text),
        time=time,
        session=quoted[-1].session,
        evidence=tuple(dict.fromkeys(each.id for each in quoted)),
        branch=metadata.branch,
        folder=metadata.folder,
    )


def lines_of(message: Message) -> list[str]:
    """Return a message's plain-text lines, without citations.

    A `Used:` line only repeats a memory's title, and would outlive that memory.
    """
    return [line for line in plain_lines(_head_and_tail(message.text)) if not is_citation(line)]


def metadata_of(message: Message) -> MessageMetadata:
    return message.metadata or _NO_METADATA


def _head_and_tail(text: str) -> str:
    if len(text) <= _READ_CHARACTERS:
        return text
    return f"{text[: _READ_CHARACTERS * 3 // 4]}\n{text[-_READ_CHARACTERS // 4 :]}"
