"""What a Claude Code transcript shows only by the order of its rows: rewinds, and its queue."""

from collections import deque
from datetime import datetime
from typing import NamedTuple

from afterword.history.logs.fields import Row, name, texts, words

_MOST_QUEUED = 100


class Branches:
    """Finds rewinds: a prompt that has the same parent row as an earlier one replaces that one.

    Parallel tool calls share parents too, but are no prompts.
    """

    def __init__(self) -> None:
        self.is_linked = True
        """False for a log whose rows do not name their parents."""
        # By parent: the prompt's id, and how many messages came before it.
        self._prompts: dict[str | None, tuple[str, int]] = {}

    def compacted(self) -> None:
        """The rows after a compaction have a root of their own."""
        self._prompts.pop(None, None)

    def rewound_by(self, row: Row, messages: int) -> int:
        """How many of the `messages` so far this prompt takes back."""
        uuid, parent = name(row, "uuid"), name(row, "parentUuid")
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


class Queued(NamedTuple):
    text: str
    stamp: str
    time: datetime
    typed: list[str]
    """With what is in `<private>` tags."""


class Queue:
    """What was typed while the agent worked.

    It leaves the queue as the next prompt (`dequeue`), or goes to the model within the turn
    (`remove`). Only newer releases then log it again, as an attachment.
    """

    def __init__(self) -> None:
        self._waiting: deque[Queued] = deque(maxlen=_MOST_QUEUED)
        self._sent: deque[Queued] = deque(maxlen=_MOST_QUEUED)

    def __bool__(self) -> bool:
        return bool(self._sent)

    def operate(self, row: Row, time: datetime) -> None:
        typed = texts(row.get("content")) or []
        text = words(typed, "user")
        operation = row.get("operation")
        if operation == "enqueue":
            # A slash command waits for the end of the turn.
            if text and not _is_command(text):
                self._waiting.append(Queued(text, name(row, "timestamp") or "", time, typed))
        elif operation == "remove":
            sent = [x for x in self._waiting if x.text == text or "content" not in row]
            self._sent += (each._replace(time=time) for each in sent)
            self._waiting = _without(self._waiting, sent)
        elif operation != "dequeue":
            # The person took it back to edit it.
            self._waiting.clear()
        elif self._waiting:
            self._waiting.popleft()

    def logged(self, text: str) -> None:
        """The message has a row of its own."""
        self._sent = _without(self._sent, [x for x in self._sent if x.text in text][:1])
        self._waiting = _without(self._waiting, [x for x in self._waiting if x.text == text][:1])

    def take_sent(self, before: datetime | None = None) -> list[Queued]:
        """Queue rows can be written ahead of earlier replies, so only a later one ends the wait."""
        taken = [each for each in self._sent if before is None or each.time <= before]
        self._sent = _without(self._sent, taken)
        return taken


def _is_command(text: str) -> bool:
    return text.startswith("/") and "/" not in text.split()[0][1:]


def _without(queue: deque[Queued], gone: list[Queued]) -> deque[Queued]:
    return deque((x for x in queue if x not in gone), _MOST_QUEUED) if gone else queue
