"""Infers rewinds and queued prompts from the order of a Claude Code transcript's rows."""

from collections import deque
from datetime import datetime
from typing import NamedTuple

from afterword.history.logs.fields import Row, message_text, name_field, texts

_MAX_QUEUED = 100


class RewindDetector:
    """Detects rewinds: a prompt with the same parent row as an earlier one replaces that one.

    Parallel tool calls also share parents, but are not prompts.
    """

    def __init__(self) -> None:
        self.is_linked = True
        """False for a log whose rows do not name their parents."""
        # By parent: the prompt's id, and how many messages came before it.
        self._prompts: dict[str | None, tuple[str, int]] = {}

    def compacted(self) -> None:
        """Forget the root prompt, since the rows after a compaction have a new root."""
        self._prompts.pop(None, None)

    def rewound_by(self, row: Row, messages: int) -> int:
        """Return how many of the `messages` so far this prompt rewinds."""
        uuid, parent = name_field(row, "uuid"), name_field(row, "parentUuid")
        if uuid is None or "parentUuid" not in row:
            return 0
        # The host's own rows also begin a conversation that was cleared.
        if parent is None and (row.get("isMeta") or not self.is_linked):
            self.compacted()
            return 0
        sibling, before = self._prompts.get(parent, (uuid, messages))
        if sibling == uuid:
            self._prompts[parent] = uuid, before
            return 0
        self._prompts[parent] = uuid, messages
        return messages - before


class QueuedPrompt(NamedTuple):
    """A prompt that was typed while the agent was working."""

    text: str
    stamp: str
    time: datetime
    typed: list[str]
    """The original text blocks, including the content of `<private>` tags."""


class PromptQueue:
    """Replays Claude Code's queue of prompts typed while the agent was working.

    A prompt leaves the queue as the next turn (`dequeue`), or goes to the model within the current
    turn (`remove`). Only newer releases then log it again, as an attachment.
    """

    def __init__(self) -> None:
        self._waiting: deque[QueuedPrompt] = deque(maxlen=_MAX_QUEUED)
        self._sent: deque[QueuedPrompt] = deque(maxlen=_MAX_QUEUED)

    def __bool__(self) -> bool:
        return bool(self._sent)

    def apply_operation(self, row: Row, time: datetime) -> None:
        """Apply a `queue-operation` row."""
        typed = texts(row.get("content")) or []
        text = message_text(typed, "user")
        operation = row.get("operation")
        if operation == "enqueue":
            # A slash command waits for the end of the turn.
            if text and not _is_command(text):
                self._waiting.append(
                    QueuedPrompt(text, name_field(row, "timestamp") or "", time, typed)
                )
        elif operation == "remove":
            sent = [x for x in self._waiting if x.text == text or "content" not in row]
            self._sent += (each._replace(time=time) for each in sent)
            self._waiting = _without(self._waiting, sent)
        elif operation != "dequeue":
            # The person withdrew it for editing.
            self._waiting.clear()
        elif self._waiting:
            self._waiting.popleft()

    def logged(self, text: str) -> None:
        """Drop a prompt that has a row of its own, so that it is not emitted twice."""
        self._sent = _without(self._sent, [x for x in self._sent if x.text in text][:1])
        self._waiting = _without(self._waiting, [x for x in self._waiting if x.text == text][:1])

    def take_sent(self, before: datetime | None = None) -> list[QueuedPrompt]:
        """Pop the prompts that were sent mid-turn, or only those sent by the time `before`.

        Queue rows can be written ahead of earlier replies, so a prompt waits for a later reply.
        """
        taken = [each for each in self._sent if before is None or each.time <= before]
        self._sent = _without(self._sent, taken)
        return taken


def _is_command(text: str) -> bool:
    return text.startswith("/") and "/" not in text.split()[0][1:]


def _without(queue: deque[QueuedPrompt], removed: list[QueuedPrompt]) -> deque[QueuedPrompt]:
    return deque((x for x in queue if x not in removed), _MAX_QUEUED) if removed else queue
