"""The limits of a message's metadata, and how two readings of it combine."""

from collections.abc import Callable
from dataclasses import replace
from itertools import zip_longest

from afterword.records import Action, MessageMetadata
from afterword.text.exit_status import is_masked

MOST_ACTIONS = 500
MOST_COMMAND_BYTES = 1000
MOST_ERROR_BYTES = 300

_CUT = "…"


def cut_command(text: str) -> str:
    return _cut(text, MOST_COMMAND_BYTES)


def cut_error(text: str) -> str:
    return _cut(text, MOST_ERROR_BYTES)


def merged(stored: MessageMetadata | None, read: MessageMetadata) -> MessageMetadata:
    """All that either knows, since a reading may have seen only a part of the log.

    Stored texts stay, so a value that has left the vault is not filled back in.
    """
    if stored is None:
        return read
    return MessageMetadata(
        opens_turn=stored.opens_turn or read.opens_turn,
        is_scripted=read.is_scripted,
        is_rewound=stored.is_rewound or read.is_rewound,
        follows_gap=stored.follows_gap or read.follows_gap,
        branch=stored.branch or read.branch,
        folder=stored.folder or read.folder,
        actions=tuple(_fuller(*pair) for pair in zip_longest(stored.actions, read.actions)),
    )


def cleaned(
    metadata: MessageMetadata | None, clean: Callable[[str], str]
) -> MessageMetadata | None:
    """With `clean` applied to each text in it, and within the limits."""
    if metadata is None:
        return None
    return replace(
        metadata,
        branch=metadata.branch and cut_command(clean(metadata.branch)),
        folder=metadata.folder and cut_command(clean(metadata.folder)),
        actions=tuple(
            Action(x.kind, cut_command(clean(x.text)), x.outcome, cut_error(clean(x.error)))
            for x in metadata.actions[:MOST_ACTIONS]
        ),
    )


def _fuller(stored: Action | None, read: Action | None) -> Action:
    if stored and read and (stored.kind, stored.text) == (read.kind, read.text):
        # An earlier reading may have believed a masked exit status.
        is_doubtful = stored.outcome == "ok" != read.outcome and is_masked(read.text)
        if stored.outcome == "unknown" or is_doubtful:
            return read
    action = stored or read
    assert action
    return action


def _cut(text: str, most_bytes: int) -> str:
    data = text.encode()
    if len(data) <= most_bytes:
        return text
    return data[: most_bytes - len(_CUT.encode())].decode(errors="ignore") + _CUT
