"""Groups what was said and done into turns, which are kept or left out whole."""

from dataclasses import dataclass, field, replace

from afterword.history.logs import Call, Item, Misread, Said
from afterword.text.prompt_directives import is_private

# Counted for each call, since its output comes after it was added.
_CALL_SIZE = 1024


@dataclass
class Exchange:
    """The messages of one turn, or of a part of a very long one."""

    said: list[Said] = field(default_factory=list)
    calls: dict[int, list[Call]] = field(default_factory=dict)
    """By the place in `said` of the message that they followed, which is -1 before the first."""
    misread: list[Said] = field(default_factory=list)
    size: int = 0
    is_left_out: bool = False
    is_private: bool = False
    """Whether it is left out at the person's own word, so that any stored part must go too."""
    is_continued: bool = False

    def add(self, item: Item) -> None:
        """Items that are no part of a turn are ignored."""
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
        return Exchange(
            is_left_out=self.is_left_out,
            is_private=self.is_private,
            is_continued=self.is_continued or bool(self.said),
        )


def rewind(exchanges: list[Exchange], count: int) -> int:
    """Mark the latest `count` messages, and return how many of those came before `exchanges`."""
    for exchange in reversed(exchanges):
        if count == 0:
            break
        kept = max(len(exchange.said) - count, 0)
        count -= len(exchange.said) - kept
        exchange.said[kept:] = [replace(each, is_rewound=True) for each in exchange.said[kept:]]
    return count
