"""The portable repository's file format: a revision as Markdown, named by its own hash."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from afterword.text.escaping import replace_invalid_characters
from afterword.text.portable_labels import labels_in
from afterword.text.secrets import find_secrets

_ID = re.compile(r"[0-9a-f]{64}")
_MEMORY_ID = re.compile(r"[0-9a-f]{32}")
_YEARS = range(2, 9999)  # Any time zone can show these.


@dataclass(frozen=True)
class PublishedContent:
    """The published fields of a memory."""

    title: str
    text: str
    kind: str
    tags: tuple[str, ...]
    date: datetime = field(compare=False)
    """Not compared, since two people can make the same correction."""
    expires: datetime | None

    def secret_kinds(self) -> Iterator[str]:
        """Yield the kind of each secret in any of its fields."""
        tags, triggers, anchors = labels_in(self.tags)
        for text in (self.title, self.text, self.kind, *triggers):
            yield from (x.kind for x in find_secrets(text))
        for label in (*tags, *anchors):
            yield from (x.kind for x in find_secrets(label, is_id=True))


@dataclass(frozen=True)
class PublishedRevision:
    """One revision of a published memory. `content` is None for a revocation."""

    memory: str
    parents: tuple[str, ...]
    content: PublishedContent | None
    correction: str | None = None
    """If it is not the author's, the publishing id of the memory that it came from."""

    @property
    def writer(self) -> str:
        return self.correction or self.memory

    def markdown(self) -> str:
        """Serialize the revision as Markdown with front matter.

        The values are JSON, which is YAML too, and cannot break out of their line.
        """
        header: dict[str, object] = {"memory": self.memory, "parents": sorted(self.parents)}
        header["correction"] = self.correction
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
    """Normalize line endings. Git may change them at checkout, so they are not hashed."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def file_name(markdown: str) -> str:
    return f"{hashlib.sha256(markdown.encode()).hexdigest()}.md"


def is_revision_name(name: str) -> bool:
    return name.endswith(".md") and _ID.fullmatch(name.removesuffix(".md")) is not None


def parse(name: str, data: bytes) -> PublishedRevision:
    """Parse and verify a file. Raises ValueError, with a reason that does not quote the file."""
    markdown = with_line_feeds(data.decode("utf-8-sig", errors="replace"))
    if file_name(markdown) != name:
        # Editors add and drop line ends at the end of a file.
        markdown = markdown.rstrip() + "\n"
    if file_name(markdown) != name:
        raise ValueError("does not match the hash in its name")
    try:
        revision = _parse_markdown(markdown)
        # The round trip rejects unknown keys, wrong types and any other non-canonical form.
        if revision.markdown() == markdown and all(map(_ID.fullmatch, revision.parents)):
            return revision
    except (ValueError, KeyError, TypeError, RecursionError):
        pass
    raise ValueError("is not a revision in this format")


def _parse_markdown(markdown: str) -> PublishedRevision:
    head, _, body = markdown.removeprefix("---\n").partition("\n---\n")
    pairs = (line.split(": ", 1) for line in head.split("\n"))
    header = {key: json.loads(value) for key, value in pairs}
    content = None
    if header["status"] == "active":
        content = PublishedContent(
            replace_invalid_characters(str(header["title"])),
            body[1:-1],
            str(header["kind"]),
            tuple(map(str, header.get("tags", ()))),
            _parse_time(header["date"]),
            _parse_time(header["expires"]) if "expires" in header else None,
        )
    correction = header.get("correction")
    if correction is not None and not _MEMORY_ID.fullmatch(correction):
        raise ValueError(correction)
    return PublishedRevision(str(header["memory"]), tuple(header["parents"]), content, correction)


def _parse_time(text: str) -> datetime:
    moment = datetime.fromisoformat(text)
    if moment.tzinfo is None or moment.year not in _YEARS:
        raise ValueError(text)
    return moment
