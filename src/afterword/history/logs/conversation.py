"""Builds the messages and turns of a log whose format begins with a header."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from afterword.history.logs.events import Item, LogGap, LoggedMessage, Role, TurnStart
from afterword.history.logs.fields import message_text, private_words
from afterword.history.logs.message_keys import subkey


@dataclass
class Conversation:
    """The context that the next message gets, and the count of messages so far."""

    cwd: str | None = None
    branch: str | None = None
    is_scripted: bool = False
    count: int = 0
    _turn_is_new: bool = True

    def begin_turn(self) -> None:
        """Make the next message or call the first of a turn."""
        self._turn_is_new = True

    def message(self, key: str, role: Role, blocks: Sequence[str], time: datetime) -> list[Item]:
        """Return the message, unless the blocks hold only the host's text."""
        if not (text := message_text(blocks, role)):
            return []
        self.count += 1
        message = LoggedMessage(key, role, text, time, None, self.cwd, self.branch)
        message.is_scripted, message.private_words = self.is_scripted, private_words(blocks, role)
        return self.in_turn([message])

    def embedded(
        self, key: str, messages: Iterable[tuple[Role, str]], time: datetime
    ) -> list[Item]:
        """Return the messages inside the tool call that has this key, such as a dialog's."""
        return [
            item
            for number, (role, text) in enumerate(messages)
            for item in self.message(subkey(key, str(number)), role, [text], time)
        ]

    def in_turn(self, items: list[Item]) -> list[Item]:
        """Return the items, after the start of their turn if they are its first."""
        if not self._turn_is_new or all(isinstance(each, LogGap) for each in items):
            return items
        self._turn_is_new = False
        return [TurnStart(), *items]
