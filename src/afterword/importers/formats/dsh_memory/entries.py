"""Parses dsh-memory entries and their inline markup: tags, trigger phrases and dates."""

import re
from dataclasses import dataclass
from typing import Any

from afterword.importers.parsing import split_list
from afterword.memory.validation import MAX_LABELS
from afterword.text.date_formats import parse_time

_SEPARATOR = r"(?m)^[^\S\n]*§[^\S\n]*$"
_COMMENT = r"(?i)<!--\s{0,9}(trigger|v)\s{0,9}[:：]([^\n<>]{0,2000})-->"
# Not an issue's number, an entity, a URL's fragment or the end of `C#`.
_TAG = r"(?<![A-Za-z0-9/&#])#(?!\d+\b)(\w[\w-]{0,99})"
_VALID_UNTIL = r"有效期至\s{0,9}[:：]?\s{0,9}(\d[\d./年月-]{4,20}\d日?)"
_RULE_TAGS = frozenset({"规则", "边界", "红线", "硬约束", "常驻"})
_IMPORTANT_TAGS = _RULE_TAGS | {"安全", "身份"}


@dataclass(frozen=True)
class DshEntry:
    """One entry of a dsh-memory file, with its markup."""

    raw: str

    @property
    def text(self) -> str:
        """The text without markup comments."""
        lines = re.sub(_COMMENT, "", self.raw).split("\n")
        return "\n".join(map(str.rstrip, lines)).strip()

    @property
    def normalized_text(self) -> str:
        """The text with whitespace normalized, for matching an entry to its proposal."""
        return " ".join(self.text.split())

    @property
    def is_rule(self) -> bool:
        return not _RULE_TAGS.isdisjoint(re.findall(_TAG, self.text))

    def fields(self) -> dict[str, Any]:
        """Return the entry as native fields. Raises InvalidInput for an unclear date."""
        markup: dict[str, list[str]] = {"trigger": [], "v": []}
        for name, values in re.findall(_COMMENT, self.raw):
            markup[name.lower()] += split_list(values)
        dates = [parse_time(each, "the `v` mark") for each in markup["v"]]
        tags = list(dict.fromkeys(re.findall(_TAG, self.text)))
        until = re.search(_VALID_UNTIL, self.text)
        fields = {
            "text": self.text,
            "tags": tags[:MAX_LABELS],
            "triggers": markup["trigger"][:MAX_LABELS],
            "importance": "important" if _IMPORTANT_TAGS.intersection(tags) else None,
            "created": min(dates, default=None),
            "updated": max(dates, default=None),
            "expires": until and until[1],
        }
        return {name: value for name, value in fields.items() if value}


def split_entries(text: str) -> list[DshEntry]:
    """Split a file at lines that are only a §. Within a line, § is an ordinary section sign."""
    parts = re.split(_SEPARATOR, text.replace("\r\n", "\n").replace("\r", "\n"))
    return [DshEntry(each) for each in parts if each.strip()]


def has_markup(text: str) -> bool:
    """Whether the text has dsh-memory's separators or markup comments."""
    return bool(re.search(_SEPARATOR, text) or re.search(_COMMENT, text))
