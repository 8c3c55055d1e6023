"""A message's metadata: its size limits, merging after a new parse, and serialization."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import zip_longest
from typing import get_args, get_type_hints

from afterword.records import Action, MessageMetadata
from afterword.text.exit_status import is_masked

MAX_ACTIONS = 500
MAX_COMMAND_BYTES = 1000
MAX_ERROR_BYTES = 300

_ELLIPSIS = "…"


def truncate_command(text: str) -> str:
    return _truncate(text, MAX_COMMAND_BYTES)


def truncate_error(text: str) -> str:
    return _truncate(text, MAX_ERROR_BYTES)


def merge_metadata(stored: MessageMetadata | None, parsed: MessageMetadata) -> MessageMetadata:
    """Merge stored and newly parsed metadata, as either may come from only part of the log.

    Stored texts win, so a redacted value that has since left the vault is not restored.
    """
    if stored is None:
        return parsed
    return MessageMetadata(
        opens_turn=stored.opens_turn or parsed.opens_turn,
        is_scripted=parsed.is_scripted,
        is_rewound=stored.is_rewound or parsed.is_rewound,
        follows_gap=stored.follows_gap or parsed.follows_gap,
        branch=stored.branch or parsed.branch,
        folder=stored.folder or parsed.folder,
        actions=tuple(_merge_action(*pair) for pair in zip_longest(stored.actions, parsed.actions)),
    )


def clean_metadata(
    metadata: MessageMetadata | None, clean: Callable[[str], str]
) -> MessageMetadata | None:
    """Return the metadata with `clean` applied to each text, truncated to the limits."""
    if metadata is None:
        return None
    return replace(
        metadata,
        branch=metadata.branch and truncate_command(clean(metadata.branch)),
        folder=metadata.folder and truncate_command(clean(metadata.folder)),
        actions=tuple(
            Action(
                x.kind, truncate_command(clean(x.text)), x.outcome, truncate_error(clean(x.error))
            )
            for x in metadata.actions[:MAX_ACTIONS]
        ),
    )


def _merge_action(stored: Action | None, parsed: Action | None) -> Action:
    """Return the stored action, unless the parsed one has a more reliable outcome for it."""
    if stored and parsed and (stored.kind, stored.text) == (parsed.kind, parsed.text):
        # An earlier parse may have trusted a masked exit status.
        is_unreliable = stored.outcome == "ok" != parsed.outcome and is_masked(parsed.text)
        if stored.outcome == "unknown" or is_unreliable:
            return parsed
    action = stored or parsed
    assert action
    return action


def _truncate(text: str, max_bytes: int) -> str:
    data = text.encode()
    if len(data) <= max_bytes:
        return text
    return data[: max_bytes - len(_ELLIPSIS.encode())].decode(errors="ignore") + _ELLIPSIS


def metadata_to_json(metadata: MessageMetadata | None) -> str | None:
    """Serialize message metadata, omitting fields at their default (most of them)."""
    if metadata is None:
        return None
    fields = {**vars(metadata), "actions": [list(vars(x).values()) for x in metadata.actions]}
    return json.dumps({name: x for name, x in fields.items() if x}, ensure_ascii=False)


def metadata_from_json(text: str | None) -> MessageMetadata | None:
    if text is None:
        return None
    fields = json.loads(text)
    fields["actions"] = tuple(Action(*each) for each in fields.get("actions", ()))
    return MessageMetadata(**fields)


def metadata_from_dict(value: object) -> MessageMetadata | None:
    """Validate and parse metadata in `asdict` form, from an export or a sync batch.

    Raises ValueError.
    """
    if value is None:
        return None
    if not isinstance(value, dict):
        raise ValueError("its metadata is not an object")
    try:
        actions = tuple(Action(**each) for each in value.get("actions") or ())
        metadata = MessageMetadata(**{**value, "actions": actions})
    except TypeError:
        raise ValueError("its metadata has other fields than expected") from None
    flags = metadata.opens_turn, metadata.is_scripted, metadata.is_rewound, metadata.follows_gap
    if not (
        all(isinstance(each, bool) for each in flags)
        and all(isinstance(each, str | None) for each in (metadata.branch, metadata.folder))
        and all(map(_is_valid_action, actions))
    ):
        raise ValueError("its metadata has a value of the wrong kind")
    return metadata


def _is_valid_action(action: Action) -> bool:
    kinds, outcomes = _action_choices()
    has_texts = isinstance(action.text, str) and isinstance(action.error, str)
    return has_texts and action.kind in kinds and action.outcome in outcomes


@cache
def _action_choices() -> tuple[tuple[str, ...], tuple[str, ...]]:
    types = get_type_hints(Action)
    return get_args(types["kind"]), get_args(types["outcome"])
