"""Fuzz target: any session log gives storable messages and gaps, however it is encoded."""

import os
from dataclasses import fields
from datetime import timedelta
from pathlib import Path

import zstandard

from afterword.history.logs import (
    Item,
    LogGap,
    LoggedMessage,
    SessionHeader,
    TurnStart,
    is_log,
    read_log,
)
from afterword.history.logs.tail import read_tail
from fuzz import seeding


def seeds() -> list[bytes]:
    plain = seeding.files("logs")
    return [*plain, zstandard.compress(plain[0][:300]) + zstandard.compress(plain[0][300:])]


def check(data: bytes, folder: Path) -> None:
    path = folder / "log.jsonl"
    items = _read(path, data)
    parsed = [item for item in items if not isinstance(item, LogGap)]
    if parsed:
        header, *rest = parsed
        assert isinstance(header, SessionHeader) and items[0] is header and is_log(path)
        assert not any(isinstance(item, SessionHeader) for item in rest)
        assert not (header.is_subagent and rest)
        if header.host != "dsh":
            assert not rest or isinstance(rest[0], TurnStart)
            turns = read_tail(path, header, float("-inf")).turns
            # A hook and a harvest must agree, or a message is stored twice.
            if parsed == items and data.startswith(b"{") and not header.is_subagent:
                tail = _messages([item for turn in turns for item in turn])
                assert [x.key for x in tail] == [x.key for x in _messages(items)]
    for item in items:
        values = {each.name: getattr(item, each.name) for each in fields(item)}
        texts = {name: x.encode() for name, x in values.items() if isinstance(x, str)}
        assert all(text or name == "output" for name, text in texts.items())
        if isinstance(item, LoggedMessage):
            assert item.text == item.text.strip() and item.time.utcoffset() == timedelta(0)
    if data.startswith(b"{"):
        messages = _messages(items)
        assert _messages(_read(path, zstandard.compress(data))) == messages
        assert (
            _messages(_read(path, b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n"))) == messages
        )
        # A log that was read while it grew gave the beginning of what it gives now.
        earlier = _messages(_read(path, data[: data.rfind(b"\n", 0, len(data) // 2) + 1]))
        assert earlier == messages[: len(earlier)]


def _read(path: Path, data: bytes) -> list[Item]:
    path.write_bytes(data)
    # The time of a row that has none is the file's.
    os.utime(path, (0, 1_800_000_000))
    return list(read_log(path))


def _messages(items: list[Item]) -> list[LoggedMessage]:
    return [item for item in items if isinstance(item, LoggedMessage)]
