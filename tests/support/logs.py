"""Small synthetic session logs in each host's format.

A conversation is a list of turns, and a turn is `(prompt, reply)`. Ids follow from the session and
the turn's number, so writing a longer list to the same path is that log, grown. The `*_rows`
functions return rows to change before `write_rows`; the `*_log` functions do both steps.
"""

import json
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import zstandard

from afterword.history.logs import Call, LogGap, LoggedMessage, TurnStart

START = datetime(2026, 3, 5, 9, 0, tzinfo=UTC)
HARNESS_LOGS = Path(__file__).parents[1] / "fixtures" / "harness-logs"


def write_rows(path, rows, *, compressed=None):
    """Write rows, which are objects or raw bytes. If compressed, each is one frame."""
    if compressed is None:
        compressed = path.suffix in (".zst", ".zstd")
    pack = zstandard.ZstdCompressor().compress if compressed else bytes
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for row in rows:
            if not isinstance(row, bytes):
                row = json.dumps(row, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"
            file.write(pack(row))
    return path


def harness_log(path, turns, **options):
    return write_rows(path, harness_rows(turns, **options))


def claude_log(path, turns, **options):
    return write_rows(path, claude_rows(turns, **options))


def codex_log(path, turns, **options):
    return write_rows(path, codex_rows(turns, **options))


def harness_rows(
    turns, *, session="s1", cwd="/srv/demo", start=START, tool_output="", subagent=False, version=4
):
    """Return a Harness log's header and events. The Harness delivers the same events live."""
    header = {"type": "session", "version": version, "id": session, "createdAt": _ms(start)}
    header |= {"cwd": str(cwd), "delegationDepth": int(subagent)}
    rows = [header | ({"origin": "subagent", "parentSession": "parent"} if subagent else {})]

    def add(kind, time, data):
        rows.append({"type": kind, "seq": len(rows) - 1, "time": _ms(time), "data": data})

    def message(number, role, source, text):
        fields = {"role": role, "source": {"kind": source}, "content": _blocks(text)}
        return {"id": _id(session, number, role), **fields}

    for number, prompt, reply, prompt_time, reply_time in _timed(turns, start):
        add("turn/start", prompt_time, {"turn": number})
        add("user/message", prompt_time, message(number, "user", "user", prompt))
        if tool_output:
            add(
                "tool/result",
                prompt_time,
                {"message": message(number, "tool", "tool", tool_output)},
            )
        answer = message(number, "assistant", "model", reply)
        add("assistant/message", reply_time, {"turn": number, "step": 1, "message": answer})
        add("turn/end", reply_time, {"turn": number, "reason": {"kind": "completed"}})
    return rows


def claude_rows(
    turns, *, session="s1", cwd="/srv/demo", start=START, tool_output="", subagent=False
):
    rows = []

    def add(role, time, content):
        rows.append(
            {
                "type": role,
                "uuid": _id(session, len(rows)),
                "parentUuid": rows[-1]["uuid"] if rows else None,
                "sessionId": session,
                "timestamp": _iso(time),
                "cwd": str(cwd),
                "isSidechain": subagent,
                "message": {"role": role, "content": content},
            }
        )

    for _, prompt, reply, prompt_time, reply_time in _timed(turns, start):
        add("user", prompt_time, prompt)
        if tool_output:
            add("user", prompt_time, [{"type": "tool_result", "content": tool_output}])
        add("assistant", reply_time, _blocks(reply))
    return rows


def claude_queued(prompt, **attachment):
    """Return a row, without a uuid, for a prompt typed in the middle of a turn."""
    fields = {"type": "queued_command", "prompt": prompt, "commandMode": "prompt"}
    return {"type": "attachment", "attachment": fields | attachment}


class Transcript:
    """Builds a Claude Code transcript. Each row is a child of the last, a second later."""

    def __init__(self, cwd="/srv/demo", session="s1", start=START, **common):
        self.rows, self.parent, self.time = [], None, start
        self.common = {"cwd": str(cwd), "sessionId": session, **common}

    def add(self, kind, **fields):
        self.time += timedelta(seconds=1)
        row_id = _id(self.common["sessionId"], len(self.rows))
        row = {"type": kind, "uuid": row_id, "parentUuid": self.parent, **self.common}
        self.rows.append(row | {"timestamp": _iso(self.time)} | fields)
        self.parent = row_id
        return row_id

    def user(self, content, **fields):
        return self.add("user", message={"role": "user", "content": content}, **fields)

    def reply(self, content, **fields):
        blocks = _blocks(content) if isinstance(content, str) else content
        return self.add("assistant", message={"role": "assistant", "content": blocks}, **fields)

    def turn(self, prompt, reply="Done."):
        self.user(prompt)
        return self.reply(reply)

    def use(self, tool, **given):
        """Add a tool call, and return its id."""
        call = f"call{len(self.rows)}"
        self.reply([{"type": "tool_use", "id": call, "name": tool, "input": given}])
        return call

    def result(self, call, output="ok", *, is_error=False, **fields):
        block = {"type": "tool_result", "tool_use_id": call, "content": output}
        return self.user([block | {"is_error": is_error}], **fields)

    def run(self, command, error=None):
        output = "tool output" if error is None else f"Exit code 1\n{error}"
        self.result(self.use("Bash", command=command), output, is_error=error is not None)

    def refuse(self, call, words):
        refusal = (
            "The user doesn't want to proceed with this tool use. To tell you how to proceed, "
        )
        self.result(call, f"{refusal}the user said:\n{words}", is_error=True)

    def queue(self, operation, content=None):
        self.time += timedelta(seconds=1)
        row = {"type": "queue-operation", "operation": operation, "timestamp": _iso(self.time)}
        self.rows.append(row | ({"content": content} if content else {}))

    def hand_over(self, plan, feedback=""):
        """Add the first prompt of a session that implements a plan in a cleared context."""
        text = (
            f"Implement the following plan:\n\n{plan}\n\nIf you need specific details from before "
        )
        text += "exiting plan mode, read the full transcript at: /srv/log.jsonl"
        text += f"\n\nUser feedback on this plan: {feedback}" if feedback else ""
        self.user(text, planContent=plan)
        return text

    def write(self, home):
        """Write the transcript where a harvest finds it."""
        name = f"{self.common['sessionId']}.jsonl"
        return write_rows(home / ".claude" / "projects" / "p" / name, self.rows)


def codex_rows(
    turns,
    *,
    session="s1",
    cwd="/srv/demo",
    start=START,
    tool_output="",
    subagent=False,
    form="new",
    turn_ids=True,
):
    """Return a Codex rollout's rows.

    `form` is "old", "new" or "both". The earliest rollouts have no `turn_ids`.
    """
    rows = []

    def add(kind, time, payload):
        rows.append({"timestamp": _iso(time), "type": kind, "payload": payload})

    def say(role, time, turn, text):
        add("response_item", time, {"type": "message", "role": role, "content": _blocks(text)})
        who = "user" if role == "user" else "agent"
        if form != "new":
            add("event_msg", time, {"type": f"{who}_message", "message": text})
        if form != "old":
            content = _blocks(text, "text" if role == "user" else "Text")
            item = {"type": f"{who.title()}Message", "id": _id(turn, role), "content": content}
            add("event_msg", time, {"type": "item_completed", "turn_id": turn, "item": item})

    spawned = {"subagent": {"thread_spawn": {"parent_thread_id": "parent"}}}
    source = spawned if subagent else "cli"
    add("session_meta", start, {"id": session, "cwd": str(cwd), "source": source})
    for number, prompt, reply, prompt_time, reply_time in _timed(turns, start):
        clock = f"{_ms(prompt_time):012x}"
        turn = f"{clock[:8]}-{clock[8:]}-7{_id(session, number)[15:]}" if turn_ids else str(number)
        if turn_ids:
            add("event_msg", prompt_time, {"type": "task_started", "turn_id": turn})
        say("user", prompt_time, turn, prompt)
        if tool_output:
            add(
                "response_item",
                prompt_time,
                {"type": "function_call_output", "output": tool_output},
            )
        say("assistant", reply_time, turn, reply)
        if turn_ids:
            add("event_msg", reply_time, {"type": "task_complete", "turn_id": turn})
    return rows


def codex_fork(parent_rows, turns, *, session="fork", start=START + timedelta(days=1), **options):
    """Return a fork's rows: its header, the parent's rows at the fork's time, its own turns."""
    meta, *own = codex_rows(turns, session=session, start=start, **options)
    meta["payload"]["forked_from_id"] = parent_rows[0]["payload"]["id"]
    return [meta, *(row | {"timestamp": _iso(start)} for row in parent_rows), *own]


def said(items):
    return [item for item in items if isinstance(item, LoggedMessage)]


def spoken(items):
    return [(item.role, item.text) for item in said(items)]


def calls(items):
    return [(item.text, item.outcome) for item in items if isinstance(item, Call)]


def identities(items):
    return [(item.key, item.role, item.text) for item in said(items)]


def gaps(items):
    return [item for item in items if isinstance(item, LogGap)]


def outline(items):
    """The texts in order, with "|" where a turn starts."""
    talk = (item for item in items if isinstance(item, LoggedMessage | TurnStart))
    return [item.text if isinstance(item, LoggedMessage) else "|" for item in talk]


def _timed(turns, start):
    """Yield the turns with their times: one a minute, each answered after a second."""
    for number, (prompt, reply) in enumerate(turns, 1):
        prompt_time = start + timedelta(minutes=number - 1)
        yield number, prompt, reply, prompt_time, prompt_time + timedelta(seconds=1)


def _id(*parts):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, repr(parts)))


def _blocks(text, kind="text"):
    return [{"type": kind, "text": text}]


def _ms(time):
    return round(time.timestamp() * 1000)


def _iso(time):
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
