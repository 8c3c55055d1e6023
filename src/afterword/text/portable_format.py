"""One revision of a published memory: a Markdown file that is named by its own hash."""

import hashlib
import json
import re
from dataclasses import dataclass
from datetime import datetime

from afterword.text.display import well_formed

_ID = re.compile(r"[0-9a-f]{64}")
_YEARS = range(2, 9999)  # Any time zone can show these.


@dataclass(frozen=True)
class Content:
    title: str
    text: str
    kind: str
    tags: tuple[str, ...]
    date: datetime
    expires: datetime | None


@dataclass(frozen=True)
class Published:
    """`content` is None for a revocation."""

    memory: str
    parents: tuple[str, ...]
    content: Content | None

    def markdown(self) -> str:
        """The values are JSON, which is YAML too, and cannot break out of their line."""
        header: dict[str, object] = {"memory": self.memory, "parents": sorted(self.parents)}
        header["status"] = "active" if self.content else "revoked"
        if content := self.content:
            header |= {"title": content.title, "kind": content.kind, "tags": content.tags}
            header |= {"date": content.date, "expires": content.expires}
        lines = [
            f"{key}: {json.dumps(value, ensure_ascii=False, default=datetime.isoformat)}\n"
            for key, value in header.items()
            if value not in (None, ())
        ]
        return f"---\n{''.join(lines)}---\n" + (f"\n{content.text}\n" if content else "")


def with_line_feeds(text: str) -> str:
    """Git may change line endings at checkout, so they are no part of a revision."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def file_name(markdown: str) -> str:
    return f"{hashlib.sha256(markdown.encode()).hexdigest()}.md"


def parse(name: str, data: bytes) -> Published:
    """Raises ValueError, with a reason that does not quote the file."""
    markdown = with_line_feeds(data.decode("utf-8-sig", errors="replace"))
    if file_name(markdown) != name:
        raise ValueError("does not match the hash in its name")
    try:
        revision = _read(markdown)
        # Writing it again shows up unknown keys, wrong types and any other second spelling.
        if revision.markdown() == markdown and all(map(_ID.fullmatch, revision.parents)):
            return revision
    except (ValueError, KeyError, TypeError, RecursionError):
        pass
    raise ValueError("is not a revision in this format")


def _read(markdown: str) -> Published:
    head, _, body = markdown.removeprefix("---\n").partition("\n---\n")
    pairs = (line.split(": ", 1) for line in head.split("\n"))
    header = {key: json.loads(value) for key, value in pairs}
    content = None
    if header["status"] == "active":
        content = Content(
            well_formed(str(header["title"])),
            body[1:-1],
            str(header["kind"]),
            tuple(map(str, header.get("tags", ()))),
            _moment(header["date"]),
            _moment(header["expires"]) if "expires" in header else None,
        )
    return Published(str(header["memory"]), tuple(header["parents"]), content)


def _moment(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    if moment.tzinfo is None or moment.year not in _YEARS:
        raise ValueError(text)
    return moment
