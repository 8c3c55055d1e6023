"""Claude Code transcripts."""

from datetime import UTC, datetime

from afterword.history.logs.events import Header, Item, Role, Said, TurnStart
from afterword.history.logs.fields import Clock, Row, name, part, unknown, unreadable, words
from afterword.history.logs.keys import Repeats, digest
from afterword.history.logs.known_types import CLAUDE_CODE_BOOKKEEPING
from afterword.text.prompts import is_private

_NOT_SAID = ("isMeta", "isCompactSummary", "isApiErrorMessage", "isVisibleInTranscriptOnly")


class ClaudeCodeReader:
    """A transcript has no header row, so the header comes from the rows up to the first message."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._session: str | None = None
        self._cwd: str | None = None
        self._subagent: Header | None = None
        self._has_header = False
        self._turn_is_new = True
        self._repeats = Repeats()

    @staticmethod
    def recognizes(row: Row) -> bool:
        kind = name(row, "type")
        if kind in ("user", "assistant") and part(row, "message"):
            return True
        has_ids = kind is not None and ("sessionId" in row or "parentUuid" in row)
        return has_ids or kind == "attachment" or kind in CLAUDE_CODE_BOOKKEEPING

    @classmethod
    def opens_turn(cls, row: Row) -> bool:
        """Whether reading can begin at this row and give the same keys."""
        if row.get("type") != "user" or not name(row, "uuid"):
            return False
        return any(isinstance(item, Said) for item in cls(Clock(datetime.now(UTC))).read(row))

    @staticmethod
    def tools_called(row: Row) -> list[str]:
        content = part(row, "message").get("content")
        if row.get("isSidechain") or not isinstance(content, list):
            return []
        calls = (x for x in content if isinstance(x, dict) and x.get("type") == "tool_use")
        return [name(call, "name") or "" for call in calls]

    def read(self, row: Row) -> list[Item]:
        self._clock.see(row.get("timestamp"))
        if not self._has_header:
            self._session = name(row, "sessionId") or self._session
            self._cwd = self._cwd or name(row, "cwd")
        kind = name(row, "type")
        if kind in CLAUDE_CODE_BOOKKEEPING:
            return []
        if row.get("isSidechain"):
            agent = name(row, "agentId") or self._session or "subagent"
            self._subagent = Header("claude-code", agent, self._cwd, True, self._session)
            return []
        if any(map(row.get, _NOT_SAID)):
            return []
        if kind == "user":
            return self._prompt(row)
        if kind == "assistant":
            message = part(row, "message")
            is_notice = message.get("model") == "<synthetic>"
            return [] if is_notice else self._said(row, "assistant", message.get("content"))
        if kind == "attachment":
            return self._queued(row)
        return [unknown(kind)]

    def finish(self) -> list[Item]:
        # Older transcripts hold sidechains inline, so only the whole file shows whose it is.
        return [self._subagent] if self._subagent and not self._has_header else []

    def _prompt(self, row: Row) -> list[Item]:
        content = part(row, "message").get("content")
        if "toolUseResult" in row or _has_tool_result(content):
            return []
        self._turn_is_new = True
        if not _is_human(row):
            return []
        # A slash command is left out as markup, but the reply to a private one must be too.
        is_command = isinstance(content, str) and "<command-args>" in content
        return self._said(
            row, "user", "#private" if is_command and is_private(str(content)) else content
        )

    def _queued(self, row: Row) -> list[Item]:
        attachment = part(row, "attachment")
        is_typed = (
            attachment.get("type") == "queued_command"
            and attachment.get("commandMode") in (None, "prompt")
            and not attachment.get("isMeta")
            and _is_human(attachment)
        )
        return self._said(row, "user", attachment.get("prompt")) if is_typed else []

    def _said(self, row: Row, role: Role, content: object) -> list[Item]:
        text = words(content)
        if text is None:
            return [unreadable(row["type"])]
        if not text:
            return []
        items: list[Item] = []
        origin = part(row, "forkedFrom")
        # Some forks give the rows new ids, and name the old ones.
        key = name(origin, "messageUuid") or name(row, "uuid")
        if not self._has_header:
            self._has_header = True
            session = self._session or key or digest(text).hex()
            items.append(
                Header("claude-code", session, self._cwd, False, name(origin, "sessionId"))
            )
            self._repeats.enter(session)
        if self._turn_is_new:
            self._turn_is_new = False
            items.append(TurnStart())
        if key:
            self._repeats.enter(key)
        else:
            # The time tells apart two forks that go on from one message with the same words.
            key = f"{self._repeats.key(role, text)}@{name(row, 'timestamp') or ''}"
        return [*items, Said(key, role, text, self._clock.now())]


def _is_human(row: Row) -> bool:
    return part(row, "origin").get("kind") in (None, "human")


def _has_tool_result(content: object) -> bool:
    return isinstance(content, list) and any(
        isinstance(block, dict) and block.get("type") == "tool_result" for block in content
    )
