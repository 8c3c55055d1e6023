"""Parser for Claude Code's session logs (transcripts)."""

from collections.abc import Sequence
from datetime import UTC, datetime

from afterword.history.logs.claude_code_order import PromptQueue, RewindDetector
from afterword.history.logs.claude_code_tools import ClaudeCodeTools
from afterword.history.logs.events import (
    Item,
    LogGap,
    LoggedMessage,
    Misparsed,
    Rewind,
    Role,
    SessionHeader,
    TurnStart,
)
from afterword.history.logs.fields import (
    Row,
    RowClock,
    malformed_row_gap,
    message_text,
    name_field,
    object_field,
    private_words,
    string,
    texts,
    type_names,
    unknown_type_gap,
)
from afterword.history.logs.format_1_text import text_in_format_1
from afterword.history.logs.message_keys import RepeatCounter, digest, plan_key, subkey
from afterword.history.logs.parser import LogParser, Lookback
from afterword.host_specs.claude_code import HOST
from afterword.text.host_text import command_arguments, parse_plan_prompt

_HOST_GENERATED_FLAGS = (
    "isMeta",
    "isCompactSummary",
    "isApiErrorMessage",
    "isVisibleInTranscriptOnly",
)
_DETACHED = "HEAD"
_BOOKKEEPING = type_names("""
    agent-color agent-name agent-setting ai-title api-request api-request-blob api-request-route
    api-request-shape artifact-autoreact-ledger artifact-comment-monitor atis-latch
    attribution-snapshot bridge-session call-started content-replacement cost-state custom-title
    dev-mods file-history-delta file-history-snapshot fork-context-ref frame-link
    history-suppression isolation-latch last-prompt marble-origami-commit marble-origami-snapshot
    mode permission-mode pr-link progress queue-operation relocated speculation-accept summary
    system tag task-summary tools-used worktree-state
""")


class ClaudeCodeReader(LogParser):
    """Parses a transcript's rows, in order, into items.

    A transcript has no header row, so the header is built from the rows up to the first message.
    """

    is_tried_last = True

    def __init__(self, clock: RowClock) -> None:
        super().__init__(clock)
        self._session: str | None = None
        self._cwd: str | None = None
        self._subagent: SessionHeader | None = None
        self._has_header = False
        self._turn_is_new = True
        self._repeats = RepeatCounter()
        self._tools = ClaudeCodeTools()
        self._branches = RewindDetector()
        self._queue = PromptQueue()
        self._message_count = 0
        self._last_plan = ""
        self._context: Row = {}
        """The latest row that had a `cwd`."""

    @staticmethod
    def recognizes(row: Row) -> bool:
        kind = name_field(row, "type")
        if kind in ("user", "assistant") and object_field(row, "message"):
            return True
        has_ids = kind is not None and ("sessionId" in row or "parentUuid" in row)
        return has_ids or kind == "attachment" or kind in _BOOKKEEPING

    @classmethod
    def opens_turn(cls, row: Row) -> bool:
        if row.get("type") != "user" or not name_field(row, "uuid") or _is_result(row):
            return False
        return any(
            isinstance(item, LoggedMessage) for item in cls(RowClock(datetime.now(UTC))).read(row)
        )

    @staticmethod
    def lookback() -> Lookback:
        return _BranchLookback()

    @staticmethod
    def tools_called(row: Row) -> list[str]:
        calls = [] if row.get("isSidechain") else _blocks(row, "tool_use")
        return [name_field(call, "name") or "" for call in calls]

    def read(self, row: Row) -> list[Item]:
        self._clock.see(row.get("timestamp"))
        if not self._has_header:
            self._session = name_field(row, "sessionId") or self._session
            self._cwd = self._cwd or name_field(row, "cwd")
        kind = name_field(row, "type")
        if kind in _BOOKKEEPING:
            if kind == "queue-operation":
                self._queue.apply_operation(row, self._clock.now())
            elif row.get("subtype") == "compact_boundary":
                self._branches.compacted()
            return []
        if row.get("isSidechain"):
            agent = name_field(row, "agentId") or self._session or "subagent"
            self._subagent = SessionHeader(HOST, agent, self._cwd, True, self._session)
            return []
        if "cwd" in row:
            self._context = row
        if kind == "user" and not _is_result(row):
            return self._parse_prompt(row)
        if any(map(row.get, _HOST_GENERATED_FLAGS)):
            return []
        if kind == "user":
            return self._parse_results(row)
        if kind == "assistant":
            return self._parse_reply(row)
        if kind == "attachment":
            return self._parse_attachment(row)
        return [unknown_type_gap(kind)]

    def finish(self) -> list[Item]:
        # Older transcripts hold sidechains inline, so only the whole file shows whose it is.
        return [self._subagent] if self._subagent and not self._has_header else []

    def _parse_prompt(self, row: Row) -> list[Item]:
        if row.get("isCompactSummary"):
            self._branches.compacted()
            return []
        content = object_field(row, "message").get("content")
        blocks = texts(content) or []
        self._queue.logged(message_text(blocks, "user") if self._queue else "")
        items = self._sent_mid_turn(row)
        if count := self._branches.rewound_by(row, self._message_count):
            items.append(Rewind(count))
        if any(map(row.get, _HOST_GENERATED_FLAGS)):
            return items
        self._turn_is_new = True
        if not _is_human(row):
            return items
        if handed := parse_plan_prompt("\n\n".join(blocks), string(row.get("planContent")) or None):
            self._last_plan = ""
            items += self._parse_plan(row, handed.plan)
            items += self._parse_embedded(row, "feedback", "user", handed.feedback)
            return items + self._parse_message(row, "user", content, is_own=False)
        for text in blocks:
            items += self._parse_embedded(row, "arguments", "user", command_arguments(text))
        return items + self._parse_message(row, "user", content)

    def _parse_results(self, row: Row) -> list[Item]:
        items: list[Item] = []
        for number, block in enumerate(_blocks(row, "tool_result")):
            items += self._parse_plan(row, self._tools.plan_in(row, block))
            for index, (role, text) in enumerate(self._tools.result(row, block)):
                items += self._parse_embedded(row, f"{number}.{index}", role, text)
        if _is_human(row):
            for number, block in enumerate(_blocks(row, "text")):
                items += self._parse_embedded(
                    row, f"note{number}", "user", string(block.get("text"))
                )
        return items

    def _parse_reply(self, row: Row) -> list[Item]:
        message = object_field(row, "message")
        if not row.get("parentUuid"):
            self._branches.is_linked = False
        if message.get("model") == "<synthetic>":
            return []
        items = self._sent_mid_turn(row, self._clock.now()) if self._queue else []
        items += self._parse_message(row, "assistant", message.get("content"))
        for block in _blocks(row, "tool_use"):
            items += self._parse_plan(row, self._tools.plan_in(row, block))
            if calls := self._tools.use(block, name_field(self._context, "cwd")):
                items += calls if isinstance(calls[0], LogGap) else self._emit_preamble(row) + calls
        return items

    def _parse_attachment(self, row: Row) -> list[Item]:
        attachment = object_field(row, "attachment")
        if attachment.get("type") != "queued_command":
            return []
        self._queue.logged(message_text(texts(attachment.get("prompt")) or (), "user"))
        is_typed = (
            attachment.get("commandMode") in (None, "prompt")
            and not attachment.get("isMeta")
            and _is_human(attachment)
        )
        return self._parse_message(row, "user", attachment.get("prompt")) if is_typed else []

    def _sent_mid_turn(self, row: Row, before: datetime | None = None) -> list[Item]:
        items: list[Item] = []
        for each in self._queue.take_sent(before):
            key = subkey("queue", each.stamp)
            items += self._emit_message(row, key, "user", each.text, each.typed, each.time)
        return items

    def _parse_message(
        self, row: Row, role: Role, content: object, *, is_own: bool = True
    ) -> list[Item]:
        """Parse the row's own text. Unless `is_own`, the host wrote it and it yields no message."""
        blocks = texts(content)
        if blocks is None:
            return [malformed_row_gap(row["type"])]
        if not blocks:
            return []
        text, format_1_text = message_text(blocks, role) if is_own else "", text_in_format_1(blocks)
        if not (text or format_1_text):
            return []
        items = self._emit_preamble(row, text or format_1_text)
        if key := _id_of(row):
            self._repeats.enter(key)
        else:
            # The time tells apart two forks that go on from one message with the same words.
            key = f"{self._repeats.key(role, text)}@{name_field(row, 'timestamp') or ''}"
        if format_1_text and format_1_text != text:
            items.append(Misparsed(LoggedMessage(key, role, format_1_text, self._clock.now())))
        return items + self._emit_message(row, key, role, text, blocks) if text else items

    def _parse_embedded(self, row: Row, label: str, role: Role, raw_text: str) -> list[Item]:
        """Parse a message embedded in the row, such as an answer inside a tool result."""
        if not (text := raw_text and message_text([raw_text], role)):
            return []
        key = _id_of(row) or f"{self._repeats.scope}@{name_field(row, 'timestamp') or ''}"
        return self._emit_message(row, subkey(key, label), role, text, [raw_text])

    def _parse_plan(self, row: Row, plan: str) -> list[Item]:
        if not plan or (text := message_text([plan], "assistant")) in ("", self._last_plan):
            return []
        self._last_plan = text
        return self._emit_message(
            row, plan_key(f"{name_field(self._context, 'cwd')} {text}"), "assistant", text
        )

    def _emit_message(
        self,
        row: Row,
        key: str,
        role: Role,
        text: str,
        raw_blocks: Sequence[str] = (),
        time: datetime | None = None,
    ) -> list[Item]:
        self._message_count += 1
        branch = name_field(self._context, "gitBranch")
        message = LoggedMessage(
            key,
            role,
            text,
            time or self._clock.now(),
            cwd=name_field(self._context, "cwd"),
            branch=None if branch == _DETACHED else branch,
            is_scripted=(name_field(self._context, "entrypoint") or "").startswith("sdk-"),
            private_words=private_words(raw_blocks, role),
        )
        return [*self._emit_preamble(row, text), message]

    def _emit_preamble(self, row: Row, text: str = "") -> list[Item]:
        """Return the header and the turn's start, if they have not been emitted yet."""
        items: list[Item] = []
        if not self._has_header:
            self._has_header = True
            session = self._session or _id_of(row) or digest(text).hex()
            parent = name_field(object_field(row, "forkedFrom"), "sessionId")
            items.append(SessionHeader(HOST, session, self._cwd, False, parent))
            self._repeats.enter(session)
        if self._turn_is_new:
            self._turn_is_new = False
            items.append(TurnStart())
        return items


class _BranchLookback(Lookback):
    """Tracks the parent rows, not yet reached, of the turns seen so far."""

    def __init__(self) -> None:
        self._parents: set[str] = set()

    def is_open(self) -> bool:
        return bool(self._parents)

    def is_rewound(self, row: Row) -> bool:
        return name_field(row, "parentUuid") in self._parents

    def see(self, row: Row, *, is_kept_turn: bool) -> None:
        self._parents.discard(name_field(row, "uuid") or "")
        if is_kept_turn and (parent := name_field(row, "parentUuid")):
            self._parents.add(parent)


def _id_of(row: Row) -> str | None:
    # Some forks give the rows new ids, and name the old ones.
    return name_field(object_field(row, "forkedFrom"), "messageUuid") or name_field(row, "uuid")


def _is_human(row: Row) -> bool:
    return object_field(row, "origin").get("kind") in (None, "human")


def _is_result(row: Row) -> bool:
    return "toolUseResult" in row or bool(_blocks(row, "tool_result"))


def _blocks(row: Row, kind: str) -> list[Row]:
    content = object_field(row, "message").get("content")
    blocks = content if isinstance(content, list) else ()
    return [x for x in blocks if isinstance(x, dict) and x.get("type") == kind]
