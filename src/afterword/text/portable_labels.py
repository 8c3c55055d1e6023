"""How a published memory's triggers and anchors are written: as tags with a prefix.

Every reader of format 1 accepts any tag, whereas a new key would withhold the memory from it.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

_TRIGGER, _ANCHOR = "trigger: ", "anchor: "
_OUTSIDE = re.compile(r"^(?:$|[/~]|[A-Za-z]:)|\\|(?:^|/)\.\.(?:/|$)|[\x00-\x1f]")


class Labels(NamedTuple):
    """A memory's own tags, its triggers, and the paths of its anchors."""

    tags: tuple[str, ...] = ()
    triggers: tuple[str, ...] = ()
    anchors: tuple[str, ...] = ()

    def as_tags(self) -> tuple[str, ...]:
        """Return them as the `tags` of a revision, without the anchors outside the project."""
        anchors = (_ANCHOR + x for x in self.anchors if _is_inside(x))
        return (*self.tags, *(_TRIGGER + x for x in self.triggers), *anchors)


def labels_in(tags: Iterable[str]) -> Labels:
    """Split the `tags` of a revision. An anchor outside the project is dropped."""
    tags = tuple(tags)
    anchors = (x.removeprefix(_ANCHOR) for x in tags if x.startswith(_ANCHOR))
    return Labels(
        tuple(x for x in tags if not x.startswith((_TRIGGER, _ANCHOR))),
        tuple(x.removeprefix(_TRIGGER) for x in tags if x.startswith(_TRIGGER)),
        tuple(filter(_is_inside, anchors)),
    )


def has_outside_anchor(tags: Iterable[str]) -> bool:
    return any(x.startswith(_ANCHOR) and not _is_inside(x.removeprefix(_ANCHOR)) for x in tags)


def _is_inside(path: str) -> bool:
    """Whether the path is relative, and stays below the root on every platform."""
    return not _OUTSIDE.search(path)
