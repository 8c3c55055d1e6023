"""Groups a session log's messages and tool calls into turns, which are stored or excluded whole."""

from dataclasses import dataclass, field, replace

from afterword.history.excluded_turns import makes_turn_private
from afterword.history.logs import Call, Item, LoggedMessage, Misparsed

# An allowance for each call's output, which arrives after the call is added.
_CALL_SIZE = 1024


@dataclass
class LoggedTurn:
    """The messages of one turn, or of a part of a very long one."""

    messages: list[LoggedMessage] = field(default_factory=list)
    calls: dict[int, list[Call]] = field(default_factory=dict)
    """Tool calls by the index of the message that they followed, or -1 before the first."""
    misparsed: list[LoggedMessage] = field(default_factory=list)
    size: int = 0
    is_excluded: bool = False
    is_private: bool = False
    """Whether the person marked it private, so that any stored part must be purged too."""
    is_continued: bool = False
    is_live: bool = False
    """Whether a hook has just reported its end. A harvest may have stored its start already."""

    def add(self, item: Item) -> None:
        """Add a message, call or misparsed message. Other items are ignored."""
        if isinstance(item, LoggedMessage):
            self.is_private |= makes_turn_private(item)
            self.is_excluded |= self.is_private
            self.messages.append(item)
            self.size += len(item.text)
        elif isinstance(item, Call):
            self.calls.setdefault(len(self.messages) - 1, []).append(item)
            self.size += len(item.text) + _CALL_SIZE
        elif isinstance(item, Misparsed):
            self.misparsed.append(item.message)
            self.size += len(item.message.text)

    def continued(self) -> "LoggedTurn":
        """Return an empty continuation of this turn, with the same privacy flags."""
        return LoggedTurn(
            is_excluded=self.is_excluded,
            is_private=self.is_private,
            is_continued=self.is_continued or bool(self.messages),
        )


def rewind(turns: list[LoggedTurn], count: int) -> int:
    """Flag the latest `count` messages as rewound, and return how many precede these turns."""
    for turn in reversed(turns):
        if count == 0:
            break
        kept = max(len(turn.messages) - count, 0)
        count -= len(turn.messages) - kept
        turn.messages[kept:] = [replace(each, is_rewound=True) for each in turn.messages[kept:]]
    return count
