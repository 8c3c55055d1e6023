"""Converts between MCP's messages and tools, results, roots and confirmation questions."""

from afterword.agent.tools.base import RESULT_SCHEMA, Question, Tool
from afterword.hosts.mcp.jsonrpc import Json
from afterword.hosts.mcp.service import Reply
from afterword.text.escaping import replace_invalid_characters

ROOTS_REQUEST = {"method": "roots/list"}
_CONFIRM_FIELD = "confirm"


def tool_definition(tool: Tool) -> Json:
    properties = RESULT_SCHEMA["properties"] | {"project": {"type": ["string", "null"]}}
    return {
        "name": tool.name,
        "title": tool.name.replace("_", " ").capitalize(),
        "description": tool.description,
        "inputSchema": tool.parameters,
        "outputSchema": RESULT_SCHEMA | {"properties": properties},
        "annotations": {
            "readOnlyHint": not tool.writes,
            "destructiveHint": tool.is_destructive,
            "idempotentHint": not tool.writes,
            "openWorldHint": tool.sends_externally,
        },
        # Otherwise Claude Code hides a tool until the model thinks of searching for it.
        "_meta": {"anthropic/alwaysLoad": True},
    }


def result(reply: Reply) -> Json:
    data = {**reply.answer.data, "project": reply.project}
    return text_result(reply.answer.text) | {"structuredContent": data}


def text_result(text: str) -> Json:
    content = {"type": "text", "text": replace_invalid_characters(text)}
    return {"content": [content], "isError": False}


def failure(message: str) -> Json:
    return text_result(message) | {"isError": True}


def roots_of(response: object) -> list[str] | None:
    """Return the URIs in the response to `ROOTS_REQUEST`, or None if it is malformed."""
    match response:
        case {"roots": list(roots)} if all(isinstance(root, dict) for root in roots):
            return [str(root.get("uri")) for root in roots]
    return None


def form(question: Question) -> Json:
    # Some clients auto-accept a form with no fields, so agreeing requires a checkbox.
    checkbox = {"type": "boolean", "title": "Yes. Otherwise it waits for `afterword review`"}
    schema = {
        "type": "object",
        "properties": {_CONFIRM_FIELD: checkbox},
        "required": [_CONFIRM_FIELD],
    }
    params = {"mode": "form", "message": question.reason, "requestedSchema": schema}
    return {"method": "elicitation/create", "params": params}


def is_agreement(response: object) -> bool:
    match response:
        case {"action": "accept", "content": dict(content)}:
            return content.get(_CONFIRM_FIELD) is True
    return False
