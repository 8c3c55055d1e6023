"""Finds the tool calls in a real Claude Code or Codex log, in the form that hooks get them."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from benchmarks.sandbox import Record

_SUBAGENT_TOOLS = ("Task", "Agent", "spawn_agent")
_INVALID = "<tool_use_error>"
_REJECTED = ("The user doesn't want to", "[Request interrupted")
_CODEX_SHELLS = ("exec_command", "shell", "shell_command")
_CODEX_RUNNING = re.compile(r"^Process running with session ID (\d+)$", re.MULTILINE)
_CODEX_FAILED = re.compile(r"^(Process exited with code|Exit code:) -?[1-9]", re.MULTILINE)


@dataclass
class Call:
    """One tool call, and its result."""

    id: str
    tool: str
    input: Record
    row: int = 0
    """The number of the row that requests it."""
    result_row: int | None = None
    """None if the tool never ran to its end."""
    output: str = ""
    """The result as the model reads it."""
    response: object = ""
    """The result as a hook gets it."""
    has_failed: bool = False
    said: str = ""
    """What the agent said last in the turn, before this call."""
    following: "Call | None" = None
    """The turn's next call."""

    @property
    def fields(self) -> Record:
        return {"tool_name": self.tool, "tool_input": self.input, "tool_use_id": self.id}

    @property
    def subagent(self) -> Record | None:
        """The fields of the subagent that it starts, if it starts one."""
        if self.tool not in _SUBAGENT_TOOLS:
            return None
        kind = self.input.get("subagent_type") or self.input.get("agent_type")
        return {"agent_id": f"agent-{self.id}", "agent_type": kind or "general-purpose"}


def claude_code_calls(rows: Sequence[Record]) -> list[Call]:
    calls: dict[str, Call] = {}
    for number, row in enumerate(rows):
        content = (row.get("message") or {}).get("content")
        for block in content if isinstance(content, list) and not row.get("isSidechain") else ():
            if block.get("type") == "tool_use":
                calls.setdefault(
                    block["id"], Call(block["id"], block["name"], block["input"], number)
                )
            elif call := calls.get(block.get("tool_use_id")):
                call.output = text_of(block.get("content"))
                call.response = row.get("toolUseResult", call.output)
                call.has_failed = bool(block.get("is_error"))
                if not call.output.startswith(_REJECTED):
                    call.result_row = number
    # The host checks a call's input before it runs any hook.
    return [call for call in calls.values() if not call.output.startswith(_INVALID)]


def codex_calls(rows: Sequence[Record]) -> list[Call]:
    calls: list[Call] = []
    awaited: dict[str, Call] = {}
    running: dict[str, Call] = {}
    for number, item in _response_items(rows):
        if item["type"] in ("function_call", "custom_tool_call"):
            call = Call(item["call_id"], *_codex_request(item), number)
            if call.tool != "write_stdin":
                calls.append(awaited.setdefault(call.id, call))
            elif polled := running.pop(str(call.input.get("session_id")), None):
                # A poll has no hooks of its own. It ends the command that it polls.
                awaited[call.id] = polled
        elif answered := awaited.pop(item.get("call_id"), None):
            header, output = _split_codex_output(text_of(item.get("output")))
            answered.response = answered.output = answered.output + output
            answered.has_failed = bool(_CODEX_FAILED.search(header))
            if process := _CODEX_RUNNING.search(header):
                running[process[1]] = answered
            else:
                answered.result_row = number
    return calls


def text_of(content: object) -> str:
    """The text of a message or a result, which is a string or a list of blocks."""
    if isinstance(content, list):
        kinds = ("text", "Text", "input_text")
        return "\n".join(x["text"] for x in content if x.get("type") in kinds).strip()
    return content.strip() if isinstance(content, str) else ""


def parse_object(text: str) -> Record:
    """Parse a JSON object. Anything else is an empty one."""
    try:
        parsed = json.loads(text)
    except ValueError:
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _response_items(rows: Sequence[Record]) -> Iterator[tuple[int, Record]]:
    return ((n, x["payload"]) for n, x in enumerate(rows) if x.get("type") == "response_item")


def _codex_request(item: Record) -> tuple[str, Record]:
    if "input" in item:
        return item["name"], {"command": item["input"]}
    arguments = parse_object(item.get("arguments", ""))
    if item["name"] not in _CODEX_SHELLS:
        return item["name"], arguments
    command = arguments.get("cmd") or arguments.get("command") or ""
    return "Bash", {"command": command if isinstance(command, str) else shlex.join(command)}


def _split_codex_output(text: str) -> tuple[str, str]:
    """Split off the header with the exit code, which the model gets and a hook does not."""
    header, *output = re.split(r"(?m)^Output:$\n?", text, maxsplit=1)
    return (header, output[0]) if output else ("", text)
