"""A scripted model on loopback, in the wire protocols of all the hosts."""

from __future__ import annotations

import json
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]

DEFAULT_REPLY = "OK."


@dataclass(frozen=True)
class ToolCall:
    """A scripted reply that calls one tool."""

    name: str
    arguments: Json = field(default_factory=dict)
    said: str = ""
    """What the model says before the call."""


@dataclass(frozen=True)
class ModelRequest:
    """One request as the model received it, in either wire protocol."""

    path: str
    headers: Mapping[str, str]
    body: Json

    @property
    def session_id(self) -> str | None:
        return self.headers.get("x-deepseek-harness-session-id")

    @property
    def system_text(self) -> str:
        return "\n".join([*_texts(self.body.get("system")), *self._texts_of("system")])

    @property
    def user_texts(self) -> list[str]:
        """Every user-role text block in order: prompts, injections and steers."""
        return self._texts_of("user")

    @property
    def user_text(self) -> str:
        return "\n".join(self.user_texts)

    @property
    def tool_names(self) -> list[str]:
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", [])]

    @property
    def tool_results(self) -> list[str]:
        """The text of every tool result in the history, oldest first."""
        results: list[str] = []
        for message in self.body["messages"]:
            content = message.get("content")
            if message["role"] == "tool":
                results.append("\n".join(_texts(content)))
            elif isinstance(content, list):
                blocks = (block for block in content if block["type"] == "tool_result")
                results.extend("\n".join(_texts(block.get("content"))) for block in blocks)
        return results

    def _texts_of(self, role: str) -> list[str]:
        messages = (message for message in self.body["messages"] if message["role"] == role)
        return [text for message in messages for text in _texts(message.get("content"))]


Reply = str | ToolCall | tuple[ToolCall, ...]
"""A tuple is a reply with parallel calls."""
ScriptStep = Reply | Callable[[ModelRequest], Reply]


class MockModel:
    """A loopback model server that records requests and answers from a script.

    Each request consumes one step; once the script is empty the answer is DEFAULT_REPLY.
    """

    def __init__(self) -> None:
        self.requests: list[ModelRequest] = []
        self.turned_away: list[str] = []
        self._script: deque[ScriptStep] = deque()
        self._lock = threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler_for(self))

    def __enter__(self) -> MockModel:
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_exception: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._server.server_port}"

    def load(self, script: Iterable[ScriptStep]) -> None:
        """Replace whatever is left of the previous script."""
        with self._lock:
            self._script = deque(script)

    def answer(self, request: ModelRequest) -> Reply:
        with self._lock:
            self.requests.append(request)
            step = self._script.popleft() if self._script else DEFAULT_REPLY
        return step(request) if callable(step) else step


def _texts(content: str | list[Json] | None) -> list[str]:
    if isinstance(content, str):
        return [content]
    return [block["text"] for block in content or [] if block["type"] == "text"]


def _parts(reply: Reply) -> list[str | ToolCall]:
    """Return a reply's texts and calls, in order."""
    if isinstance(reply, str):
        return [reply]
    calls = reply if isinstance(reply, tuple) else (reply,)
    return [part for call in calls for part in (call.said, call) if part]


def _messages_stream(reply: Reply) -> Iterator[str]:
    """Encode a reply in the Anthropic Messages protocol (Harness 0.2)."""
    usage = {"input_tokens": 10, "output_tokens": 5}
    message = {"id": _call_id(), "role": "assistant", "usage": usage}
    events: list[Json] = [{"type": "message_start", "message": message}]
    for index, part in enumerate(_parts(reply)):
        block: Json
        if isinstance(part, ToolCall):
            block = {"type": "tool_use", "id": _call_id(), "name": part.name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(part.arguments)}
        else:
            block = {"type": "text", "text": ""}
            delta = {"type": "text_delta", "text": part}
        events += [
            {"type": "content_block_start", "index": index, "content_block": block},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    stop_reason = "end_turn" if isinstance(reply, str) else "tool_use"
    events += [
        {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage},
        {"type": "message_stop"},
    ]
    for event in events:
        yield f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"


def _chat_completions_stream(reply: Reply) -> Iterator[str]:
    """Encode a reply in the OpenAI chat-completions protocol (Harness 0.1)."""
    delta: Json = {"role": "assistant"}
    for part in _parts(reply):
        if isinstance(part, ToolCall):
            calls = delta.setdefault("tool_calls", [])
            function = {"name": part.name, "arguments": json.dumps(part.arguments)}
            calls.append(
                {"index": len(calls), "id": _call_id(), "type": "function", "function": function}
            )
        else:
            delta["content"] = delta.get("content", "") + part
    finish_reason = "stop" if isinstance(reply, str) else "tool_calls"
    usage = {"prompt_tokens": 10, "completion_tokens": 5}
    chunks: list[Json] = [
        {"choices": [{"index": 0, "delta": delta}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}], "usage": usage},
    ]
    for chunk in chunks:
        yield f"data: {json.dumps(chunk)}\n\n"
    yield "data: [DONE]\n\n"


def _responses_stream(reply: Reply) -> Iterator[str]:
    """Encode a reply in the OpenAI Responses protocol (Codex)."""
    events: list[Json] = [{"type": "response.created", "response": {"id": "mock"}}]
    for part in _parts(reply):
        item: Json
        if isinstance(part, ToolCall):
            namespace, _, name = part.name.rpartition(".")
            item = {"type": "function_call", "call_id": _call_id(), "name": name}
            item |= {"namespace": namespace or None, "arguments": json.dumps(part.arguments)}
        else:
            content = [{"type": "output_text", "text": part}]
            item = {"type": "message", "role": "assistant", "id": _call_id(), "content": content}
        events.append({"type": "response.output_item.done", "item": item})
    events.append({"type": "response.completed", "response": {"id": "mock"}})
    for event in events:
        yield f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"


def _gemini_stream(reply: Reply) -> Iterator[str]:
    """Encode a reply in the Gemini protocol."""
    parts = [
        {"text": x}
        if isinstance(x, str)
        else {"functionCall": {"name": x.name, "args": x.arguments}}
        for x in _parts(reply)
    ]
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15}
    yield f"data: {json.dumps({'candidates': [candidate], 'usageMetadata': usage})}\n\n"


def _call_id() -> str:
    return f"call_{uuid.uuid4().hex[:12]}"


def _handler_for(model: MockModel) -> type[BaseHTTPRequestHandler]:
    encoders = {"/v1/messages": _messages_stream, "/chat/completions": _chat_completions_stream}
    encoders["/v1/responses"] = _responses_stream
    encoders["streamGenerateContent"] = _gemini_stream

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            payload = self.rfile.read(int(self.headers.get("content-length", 0)))
            encode = encoders.get(self.path.partition("?")[0].rpartition(":")[2])
            if encode is None:
                self.send_error(404)
                return
            headers = {name.lower(): value for name, value in self.headers.items()}
            request = ModelRequest(self.path, headers, json.loads(payload))
            body = "".join(encode(model.answer(request))).encode()
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def do_CONNECT(self) -> None:
            """As a host's proxy, record the destination and refuse the connection."""
            model.turned_away.append(self.path)
            self.send_error(403)

        def log_message(self, format: str, *args: object) -> None:
            """Keep test output free of access logs."""

    return Handler
