"""Finds the hook events in a real Claude Code or Codex log.

It shares nothing with Afterword's readers, so that every version is given the same prompts.
"""

import bisect
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import accumulate, zip_longest
from pathlib import Path
from typing import Literal

from benchmarks.replay.calls import Call, claude_code_calls, codex_calls, parse_object, text_of
from benchmarks.replay.host import CLAUDE_CODE, CODEX
from benchmarks.replay.transcript import transcript_path
from benchmarks.sandbox import Record

Kind = Literal["typed", "typed mid-turn", "not typed", "reply", "interruption", "compaction"]
Item = tuple[int, Kind, str]
"""The number of a row, what it is, and its text."""

_HOST_TEXT = re.compile(
    r"\s*(<(command-|local-command-|bash-|task-notification|system-reminder|teammate-message"
    r"|environment_context|user_instructions|subagent_notification|hook_prompt)"
    r"|Implement the following plan:|PLEASE IMPLEMENT THIS PLAN:|Implement the plan\.$"
    r"|Operation stopped by hook|Stop hook feedback:)"
)
_CODEX_MESSAGES = {"user_message": "user", "agent_message": "assistant"}
_CODEX_MESSAGES |= {"UserMessage": "user", "AgentMessage": "assistant"}


@dataclass
class Event:
    """A hook event, and its position in the session log."""

    name: str
    """The only start inside a log is the one after a compaction."""
    rows: int
    """How many rows the log has when the hook runs."""
    time: float
    branch: str
    prompt: str = ""
    previous_reply: str = ""
    reply: str = ""
    """The last thing that the assistant said in the turn."""
    turn: str = ""
    """The id that the log has for a prompt's turn, if any."""
    calls: Sequence[Call] = ()
    """The call of a tool event, or all those of a batch."""


@dataclass(frozen=True)
class Log:
    """A real session log, with the hook events that it implies."""

    host: str
    session: str
    folder: str
    branch: str
    lines: list[str]
    times: list[float]
    """When each line was written. They never go back."""
    events: list[Event]
    """Empty for a subagent or a script, where nobody types."""

    def path(self, home: Path, project: Path) -> Path:
        name = re.sub(r"[^\w-]", "-", self.session)
        if self.host == CLAUDE_CODE:
            return transcript_path(home, project, name)
        (home / ".codex/sessions").mkdir(parents=True, exist_ok=True)
        return home / f".codex/sessions/rollout-{name}.jsonl"

    def moved(self, text: str, project: Path) -> str:
        """Rewrite the paths in JSON text, as if the session had run in `project`."""
        old, new = (json.dumps(x, ensure_ascii=False)[1:-1] for x in (self.folder, str(project)))
        if old:
            text = re.sub(re.escape(old) + r"(?![\w-])", lambda _: new, text)
        elsewhere = rf'("cwd": ?")(?!{re.escape(new)})(?:[^"\\]|\\.)*'
        return re.sub(elsewhere, lambda match: match[1] + new, text)


def read_log(session: str, content: str) -> Log | None:
    """Parse a Claude Code or Codex log. None for another host's."""
    lines = [f"{line}\n" for line in content.split("\n") if line]
    rows = [parse_object(line) for line in lines]
    stamps = [_seconds(row.get("timestamp")) for row in rows]
    if not any(stamps):
        return None
    times = list(accumulate(stamps, max, initial=next(filter(None, stamps))))[1:]
    if header := next((x["payload"] for x in rows if x.get("type") == "session_meta"), None):
        host, folder, items = CODEX, header.get("cwd", ""), [*_codex_items(rows)]
        branches = [(header.get("git") or {}).get("branch") or "main"] * len(rows)
        is_interactive = header.get("source", "cli") in ("cli", "vscode")
    elif header := next((x for x in rows if "sessionId" in x and "cwd" in x), None):
        host, folder, items = CLAUDE_CODE, header["cwd"], [*_claude_code_items(rows)]
        named, first = (row.get("gitBranch") for row in rows), header.get("gitBranch") or "main"
        branches = list(accumulate(named, lambda last, name: name or last, initial=first))[1:]
        is_interactive = not header.get("entrypoint", "").startswith("sdk")
    else:
        return None
    events = _events(items, times, branches) if is_interactive else []
    for event in events:
        if event.prompt:
            event.turn = _turn_id(rows, event.rows)
    if events:
        calls = (codex_calls if host == CODEX else claude_code_calls)(rows)
        _add_context(calls, items)
        events += _tool_events(host, calls, events, times, branches)
    events.sort(key=lambda event: (event.rows, event.time))
    return Log(host, session, folder, branches[0], lines, times, events)


def _turn_id(rows: Sequence[Record], prompt: int) -> str:
    """Claude Code has it in the prompt's row, and Codex in the row that starts the turn."""
    earlier = (rows[number].get("payload") or {} for number in range(prompt, -1, -1))
    started = (x.get("turn_id") for x in earlier if x.get("type") == "task_started")
    return rows[prompt].get("promptId") or next(started, None) or ""


def _add_context(calls: Sequence[Call], items: Sequence[Item]) -> None:
    """Give each call what the agent said before it, and the next call of its turn."""
    rows = [row for row, _, _ in items]
    prompts = [row for row, kind, _ in items if kind == "typed"]
    for call, following in zip_longest(calls, calls[1:]):
        if before := bisect.bisect(rows, call.row):
            _, kind, text = items[before - 1]
            call.said = text if kind == "reply" else ""
        if following and bisect.bisect(prompts, call.row) == bisect.bisect(prompts, following.row):
            call.following = following


def _tool_events(
    host: str,
    calls: Sequence[Call],
    others: Sequence[Event],
    times: Sequence[float],
    branches: Sequence[str],
) -> list[Event]:
    prompts = [each for each in others if each.name == "UserPromptSubmit"]
    prompt_rows = [each.rows for each in prompts]

    def event(name: str, rows: int, row: int, *calls: Call) -> Event:
        number = bisect.bisect(prompt_rows, calls[0].row)
        turn = prompts[number - 1] if number else Event(name, 0, 0, "")
        at = {"rows": rows, "time": times[row], "branch": branches[row]}
        return replace(turn, name=name, calls=calls, **at)

    events, batch = [], []
    for call, following in zip_longest(calls, calls[1:]):
        events.append(event("PreToolUse", call.row + 1, call.row, call))
        if call.subagent and call.result_row:
            events.append(event("SubagentStart", call.row + 1, call.row, call))
        if row := call.result_row:
            has_failed = call.has_failed and host == CLAUDE_CODE
            name = "PostToolUseFailure" if has_failed else "PostToolUse"
            events.append(event(name, row, row, call))
            batch += [call] if host == CLAUDE_CODE else []
        last = max((each.result_row for each in batch), default=0)
        if batch and (following is None or following.row > last):
            events.append(event("PostToolBatch", last + 1, last, *batch))
            batch = []
    return events


def _events(items: Sequence[Item], times: Sequence[float], branches: Sequence[str]) -> list[Event]:
    events: list[Event] = []
    turn: list[Event] = []
    stop, last_reply = None, ""
    for row, kind, text in [*items, (0, "not typed", "")]:
        at = times[row], branches[row]
        if kind == "reply":
            stop, last_reply = Event("Stop", row + 1, *at, reply=text), text
            for each in turn:
                each.reply = text
        elif kind == "compaction":
            events.append(Event("SessionStart", row + 1, *at))
        elif kind != "typed mid-turn":
            if stop and kind != "interruption":
                events.append(stop)
            stop, turn = None, []
        if kind in ("typed", "typed mid-turn"):
            turn.append(Event("UserPromptSubmit", row, *at, text, last_reply))
            events.append(turn[-1])
    return events


def _claude_code_items(rows: Sequence[Record]) -> Iterator[Item]:
    for number, row in enumerate(rows):
        kind, attachment = row.get("type"), row.get("attachment") or {}
        if any(map(row.get, ("isSidechain", "isMeta", "isCompactSummary", "isApiErrorMessage"))):
            continue
        text = text_of((row.get("message") or {}).get("content"))
        if row.get("subtype") == "compact_boundary":
            yield number, "compaction", ""
        elif kind == "assistant" and text:
            yield number, "reply", text
        elif kind == "user" and text.startswith("[Request interrupted"):
            yield number, "interruption", ""
        elif kind == "user" and text and "toolUseResult" not in row:
            yield number, "typed" if _is_typed(row, text) else "not typed", text
        elif attachment.get("type") == "queued_command":
            text = text_of(attachment.get("prompt"))
            if attachment.get("commandMode", "prompt") == "prompt" and _is_typed(attachment, text):
                yield number, "typed mid-turn", text


def _codex_items(rows: Sequence[Record]) -> Iterator[Item]:
    is_working, previous = False, None
    for number, row in enumerate(rows):
        event = row["payload"] if row.get("type") == "event_msg" else {}
        event = event["item"] if event.get("type") == "item_completed" else event
        kind = event.get("type")
        role, text = (
            _CODEX_MESSAGES.get(kind),
            text_of(event.get("message") or event.get("content")),
        )
        if row.get("type") == "compacted":
            yield number, "compaction", ""
        elif kind in ("task_started", "task_complete", "turn_aborted"):
            is_working, previous = kind == "task_started", None
            yield number, "interruption" if kind == "turn_aborted" else "not typed", ""
        elif role and text and (role, text) != previous:  # Some versions log both forms.
            previous = role, text
            if role == "assistant":
                yield number, "reply", text
            elif _is_typed(event, text):
                # The row before it may be the model's own copy of the prompt.
                has_copy = (rows[number - 1].get("payload") or {}).get("role") == "user"
                yield number - has_copy, "typed mid-turn" if is_working else "typed", text


def _is_typed(row: Record, text: str) -> bool:
    is_human = (row.get("origin") or {}).get("kind", "human") == "human"
    return bool(text) and is_human and "planContent" not in row and not _HOST_TEXT.match(text)


def _seconds(stamp: object) -> float:
    return datetime.fromisoformat(stamp).timestamp() if isinstance(stamp, str) else 0
