"""Parser for OpenCode's sessions, in the rows that `opencode_database.py` makes of them.

A fork copies messages under new ids but keeps their times, so a message's key is its time.
"""

import json
from contextlib import suppress
from pathlib import Path

from afterword.history.logs.conversation import Conversation
from afterword.history.logs.events import Item, LogGap, Rewind, SessionHeader
from afterword.history.logs.fields import (
    Row,
    RowClock,
    json_object,
    malformed_row_gap,
    message_text,
    name_field,
    object_field,
    objects,
    string,
    type_names,
    unknown_type_gap,
)
from afterword.history.logs.log_source import LogSource
from afterword.history.logs.opencode_tools import parse_call, words_in
from afterword.history.logs.parser import LogParser
from afterword.host_specs.opencode import HOST, unquoted
from afterword.text.prompt_directives import is_private

_HEADER = "opencode.session"
_PARTS = type_names("""
    agent compaction file patch reasoning retry snapshot step-finish step-start subtask text tool
""")
_TYPED = "afterwordTyped"
_PERSONS_COMMAND = "The following tool was executed by the user"
# `opencode run` has nobody to ask, and gives its sessions this rule.
_UNATTENDED = {"permission": "question", "pattern": "*", "action": "deny"}


class OpenCodeReader(LogParser):
    """Parses a session's messages, in order, into items."""

    header_type = _HEADER

    def __init__(self, clock: RowClock) -> None:
        super().__init__(clock)
        self._has_header = False
        self._conversation = Conversation()
        self._reverted_from: str | None = None
        self._count_before_revert: int | None = None
        self._is_persons_command = False
        self._has_overflowed = False

    @staticmethod
    def recognizes(row: Row) -> bool:
        return row.get("type") == _HEADER and bool(name_field(row, "id"))

    @staticmethod
    def source(path: Path) -> LogSource | None:
        if path.suffix == ".jsonl":
            return None
        # These import SQLite, which reading another host's log does not need.
        from afterword.history.logs.opencode_database import Database, DatabaseSession
        from afterword.store.external.sqlite_import import is_database

        with suppress(OSError):
            if is_database(path.parent):
                return DatabaseSession(path)
            if is_database(path):
                return Database(path)
        return None

    @classmethod
    def opens_turn(cls, row: Row) -> bool:
        # Only earlier rows tell whether a prompt after a compaction is the host's copy.
        return _begins_turn(row) and not _is_summary(object_field(row, "previous_reply"))

    @staticmethod
    def tools_called(row: Row) -> list[str]:
        return [name_field(part, "tool") or "" for part in _parts(row, "tool")]

    def read(self, row: Row) -> list[Item]:
        if self.recognizes(row):
            return self._parse_header(row)
        self._clock.see(row.get("timestamp"))
        if (kind := name_field(row, "type")) != "message":
            return [unknown_type_gap(kind)]
        role, key = name_field(object_field(row, "info"), "role"), name_field(row, "timestamp")
        if role is None or key is None or not isinstance(row.get("parts"), list):
            return [malformed_row_gap("message")]
        if role not in ("user", "assistant"):
            return [unknown_type_gap(role, "message")]
        if self._reverted_from and row.get("id") == self._reverted_from:
            self._count_before_revert = self._conversation.count
        kinds = (name_field(x, "type") if isinstance(x, dict) else None for x in row["parts"])
        gaps: list[Item] = [unknown_type_gap(x, "part") for x in kinds if x not in _PARTS]
        if not all(isinstance(part.get("text"), str) for part in _parts(row, "text")):
            gaps.append(malformed_row_gap("text part"))
        return gaps + (self._parse_prompt if role == "user" else self._parse_reply)(key, row)

    def finish(self) -> list[Item]:
        before = self._count_before_revert
        count = 0 if before is None else self._conversation.count - before
        return [Rewind(count)] if count else []

    def _parse_header(self, row: Row) -> list[Item]:
        if self._has_header:
            return []
        self._has_header = True
        with suppress(ValueError, RecursionError):
            rules = objects(json.loads(string(row.get("permission"))))
            self._conversation.is_scripted = _UNATTENDED in rules
        self._reverted_from = name_field(json_object(row.get("revert")) or {}, "messageID")
        parent, cwd = name_field(row, "parent"), name_field(row, "directory")
        header = SessionHeader(HOST, string(row["id"]), cwd, bool(parent), parent)
        is_newer = row.get("has_newer_messages")
        return [header, LogGap("unknown event", "session_message")] if is_newer else [header]

    def _parse_prompt(self, key: str, row: Row) -> list[Item]:
        # After a request that was too large, the host compacts and sends the last prompt again.
        previous = object_field(row, "previous_reply")
        is_copy = self._has_overflowed and _is_summary(previous) and not previous.get("error")
        self._has_overflowed = any(x.get("overflow") for x in _parts(row, "compaction"))
        self._is_persons_command = any(
            part.get("text") == _PERSONS_COMMAND for part in _parts(row, "text")
        )
        if is_copy:
            return []
        if _begins_turn(row):
            self._conversation.begin_turn()
        typed = [unquoted(x) if self._conversation.is_scripted else x for x in _typed(row)]
        return self._conversation.message(key, "user", typed, self._clock.now())

    def _parse_reply(self, key: str, row: Row) -> list[Item]:
        info = object_field(row, "info")
        if _is_summary(info) or self._is_persons_command:
            return []
        self._conversation.cwd = name_field(object_field(info, "path"), "cwd")
        is_complete = "completed" in object_field(info, "time")
        items: list[Item] = []
        for number, part in enumerate(objects(row["parts"])):
            part_key = f"{key}#{number}"
            if part.get("type") == "tool":
                items += self._conversation.in_turn(parse_call(part, self._conversation.cwd))
                if messages := words_in(part):
                    self._clock.see(object_field(object_field(part, "state"), "time").get("end"))
                    items += self._conversation.embedded(part_key, messages, self._clock.now())
            elif _is_own_text(part) and (is_complete or "end" in object_field(part, "time")):
                self._clock.see(object_field(part, "time").get("start"))
                text = string(part.get("text"))
                items += self._conversation.message(
                    part_key, "assistant", [text], self._clock.now()
                )
        return items


def _parts(row: Row, kind: str) -> list[Row]:
    return [part for part in objects(row.get("parts")) if part.get("type") == kind]


def _is_own_text(part: Row) -> bool:
    is_ignored = part.get("ignored") and not object_field(part, "metadata").get(_TYPED)
    return part.get("type") == "text" and not (part.get("synthetic") or is_ignored)


def _typed(row: Row) -> list[str]:
    """Return what the person typed. For a slash command, our plugin notes that beside its text."""
    parts = filter(_is_own_text, objects(row.get("parts")))
    typed = [object_field(x, "metadata").get(_TYPED, x.get("text")) for x in parts]
    # Without the plugin, a command that starts a subagent has its arguments only in the task.
    tasks = (string(part.get("prompt")) for part in _parts(row, "subtask"))
    return [*map(string, typed)] or [x for x in tasks if x and is_private(x)]


def _is_summary(info: Row) -> bool:
    return info.get("summary") is True


def _begins_turn(row: Row) -> bool:
    """Whether this is a prompt, and was not typed while the agent was still replying."""
    info, previous = object_field(row, "info"), object_field(row, "previous_reply")
    if info.get("role") != "user" or not message_text(_typed(row), "user"):
        return False
    created = object_field(info, "time").get("created")
    completed = object_field(previous, "time").get("completed")
    if isinstance(created, int) and isinstance(completed, int):
        return completed <= created
    return not previous or bool(previous.get("error"))
