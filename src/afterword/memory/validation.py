"""Validates and normalizes a memory's fields, whichever front end they came through."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime
from enum import StrEnum
from pathlib import PurePath
from typing import Any, TypedDict, TypeVar

from afterword.errors import InvalidInput, SecretRefused, TooLong
from afterword.records import Anchor, Importance, Kind
from afterword.text.date_formats import parse_time
from afterword.text.escaping import replace_invalid_characters
from afterword.text.minhash import is_minhash_signature
from afterword.text.secrets import find_secrets, redact

MAX_TEXT_BYTES = 64 * 1024
MAX_TITLE_CHARACTERS = 200
MAX_LABEL_CHARACTERS = 500
MAX_LABELS = 64

_Choice = TypeVar("_Choice", bound=StrEnum)


class Fields(TypedDict, total=False):
    """A memory's optional fields, besides its text. None leaves a field as it is.

    An empty string clears `title`, `parent`, `expires` or `ref`.
    """

    title: str | None
    kind: str | None
    personal: bool | None
    importance: str | None
    pinned: bool | None
    tags: Sequence[str] | None
    triggers: Sequence[str] | None
    anchors: Sequence[str] | None
    parent: str | None
    supersedes: str | None
    merges: Sequence[str] | None
    expires: datetime | date | str | None
    ref: str | None


def validate_fields(raw: Mapping[str, object], *, redacting: bool = False) -> dict[str, Any]:
    """Validate fields and return their stored form. Raises InvalidInput or SecretRefused.

    With `redacting`, a secret is redacted instead of refused.
    """
    fields: dict[str, Any] = {}
    for name, value in raw.items():
        if name not in _PARSERS:
            raise InvalidInput(f"A memory has no field {name!r}. It has: {', '.join(_PARSERS)}.")
        if value is not None:
            fields[name] = _PARSERS[name](name, value)
    for name in fields.keys() & {"text", "title", "ref"}:
        fields[name] = fields[name] and _without_secrets(name, fields[name], redacting)
    for name in fields.keys() & {"tags", "triggers"}:
        fields[name] = tuple(_without_secrets(name, each, redacting) for each in fields[name])
    if "anchors" in fields:
        fields["anchors"] = tuple(
            replace(x, path=_without_secrets("anchors", x.path, redacting))
            for x in fields["anchors"]
        )
    return fields


def parse_choice(kind: type[_Choice], name: str, value: object) -> _Choice:
    """Parse `value` as a member of the enum `kind`. Raises InvalidInput."""
    try:
        return kind(str(value).strip().lower())
    except ValueError:
        raise InvalidInput(
            f"{name} must be one of {', '.join(kind)}, not {redact(str(value))[:40]!r}."
        ) from None


def parse_label(name: str, value: object) -> str | None:
    """Parse a short text such as an id or a path. Imported files often give these as numbers."""
    text = _parse_string(name, str(value) if type(value) is int else value).strip()
    if len(text) > MAX_LABEL_CHARACTERS:
        raise TooLong(f"{name} is longer than {MAX_LABEL_CHARACTERS} characters. Shorten it.")
    return text or None


def _without_secrets(name: str, text: str, redacting: bool) -> str:
    is_id = name in ("ref", "tags", "anchors")
    if redacting:
        return redact(text, is_id=is_id)
    if secrets := find_secrets(text, is_id=is_id):
        raise SecretRefused(
            f"Not stored: the {name} holds a secret ({secrets[0].kind}). Keep the value with "
            "`afterword vault set REF`, and write → vault:<ref> in its place."
        )
    return text


def _parse_string(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise InvalidInput(f"{name} must be text, not {type(value).__name__}.")
    return replace_invalid_characters(value)


def _parse_text(name: str, value: object) -> str:
    text = _parse_string(name, value).strip()
    if not text:
        raise InvalidInput("Not stored: the text is empty. Say what should be remembered.")
    if (size := len(text.encode())) > MAX_TEXT_BYTES:
        raise TooLong(
            f"Not stored: the text has {size:,} bytes and the limit is 64 KiB. "
            "Split it, or remember where the file is."
        )
    return text


def _parse_title(name: str, value: object) -> str:
    title = " ".join(_parse_string(name, value).split())
    if len(title) > MAX_TITLE_CHARACTERS:
        raise TooLong(
            f"Not stored: the title has {len(title):,} characters and the limit is "
            f"{MAX_TITLE_CHARACTERS}. Shorten it."
        )
    return title


def _parse_bool(name: str, value: object) -> bool:
    spelling = str(value).strip().lower()
    if spelling not in ("true", "false", "1", "0"):
        raise InvalidInput(f"{name} must be true or false.")
    return spelling in ("true", "1")


def _parse_labels(name: str, value: object) -> tuple[str, ...]:
    items = re.split("[,，]", value) if isinstance(value, str) else value
    if not isinstance(items, list | tuple) or len(items) > MAX_LABELS:
        raise InvalidInput(f"{name} must be a list of at most {MAX_LABELS} texts.")
    return tuple(dict.fromkeys(filter(None, (parse_label(name, item) for item in items))))


def _parse_words(name: str, value: object) -> tuple[str, ...]:
    """Parse labels that are words, which unlike paths are also listed with "、"."""
    return _parse_labels(name, value.replace("、", ",") if isinstance(value, str) else value)


def _parse_anchors(name: str, value: object) -> tuple[Anchor, ...]:
    """Parse a list of paths, or of paths with their signatures as an export has them."""
    if not isinstance(value, list | tuple) or len(value) > MAX_LABELS:
        return tuple(map(Anchor, _parse_labels(name, value)))
    rows = (each if isinstance(each, dict) else {"path": each} for each in value)
    return tuple(filter(None, (_parse_anchor(name, row) for row in rows)))


def _parse_anchor(name: str, row: Mapping[str, object]) -> Anchor | None:
    raw, signature = row.get("path"), row.get("sketch")
    path = parse_label(name, str(raw) if isinstance(raw, PurePath | Anchor) else raw)
    if path is None:
        return None
    is_relative = not path.startswith("/") and ".." not in path.split("/")
    if is_relative and isinstance(signature, str) and is_minhash_signature(signature):
        return Anchor(path, signature, row.get("given") is not False)
    return Anchor(path)


_PARSERS: dict[str, Callable[[str, object], object]] = {
    "text": _parse_text,
    "title": _parse_title,
    "kind": lambda name, value: parse_choice(Kind, name, value),
    "personal": _parse_bool,
    "importance": lambda name, value: parse_choice(Importance, name, value),
    "pinned": _parse_bool,
    "tags": _parse_words,
    "triggers": _parse_words,
    "anchors": _parse_anchors,
    "parent": parse_label,
    "supersedes": parse_label,
    "merges": _parse_labels,
    "expires": lambda name, value: parse_time(value, name, end_of_day=True) if value else None,
    "ref": parse_label,
}
FIELD_NAMES = frozenset(_PARSERS)
