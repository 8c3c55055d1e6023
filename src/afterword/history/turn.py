"""Groups a session log's messages and tool calls into turns, which are stored or excluded whole."""

from dataclasses import dataclass, field, replace

from afterword.history.logs import Call, Item, Misread, Said
from afterword.text.prompt_directives import is_private

# An allowance for each call's output, which arrives after the call is added.
_CALL_SIZE = 1024


@dataclass
class Exchange:
    """The messages of one turn, or of a part of a very long one."""

    said: list[Said] = field(default_factory=list)
    calls: dict[int, list[Call]] = field(default_factory=dict)
    """Tool calls by the index of the message that they followed, or -1 before the first."""
    misread: list[Said] = field(default_factory=list)
    size: int = 0
    is_left_out: bool = False
    is_private: bool = False
    """Whether the person marked it private, so that any stored part must be purged too."""
    is_continued: bool = False

    def add(self, item: Item) -> None:
        """Add a message, call or misparsed message. Other items are ignored."""
        if isinstance(item, Said):
            self.is_private |= item.role == "user" and is_private(item.text)
            self.is_left_out |= self.is_private
            self.said.append(item)
            self.size += len(item.text)
        elif isinstance(item, Call):
            self.calls.setdefault(len(self.said) - 1, []).append(item)
            self.size += len(item.text) + _CALL_SIZE
        elif isinstance(item, Misread):
            self.misread.append(item.said)
            self.size += len(item.said.text)

    def continued(self) -> "Exchange":
        """Return an empty continuation of this turn, with the same privacy flags."""
        return Exchange(
            is_left_out=self.is_left_out,
            is_private=self.is_private,
            is_continued=self.is_continued or bool(self.said),
        )


def rewind(turns: list[Exchange], count: int) -> int:
    """Flag the latest `count` messages as rewound, and return how many precede these turns."""
    for turn in reversed(turns):
        if count == 0:
            break
        kept = max(len(turn.said) - count, 0)
        count -= len(turn.said) - kept
        turn.said[kept:] = [replace(each, is_rewound=True) for each in turn.said[kept:]]
    return count
