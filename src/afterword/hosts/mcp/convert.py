"""Converts tools, results and confirmation questions to MCP types."""

from mcp import types

from afterword.agent.tools.base import RESULT_SCHEMA, Question, Tool
from afterword.hosts.mcp.service import Reply
from afterword.text.escaping import replace_invalid_characters

_CONFIRM_FIELD = "confirm"


def tool_definition(tool: Tool) -> types.Tool:
    properties = RESULT_SCHEMA["properties"] | {"project": {"type": ["string", "null"]}}
    return types.Tool(
        name=tool.name,
        title=tool.name.replace("_", " ").capitalize(),
        description=tool.description,
        input_schema=tool.parameters,
        output_schema=RESULT_SCHEMA | {"properties": properties},
        annotations=types.ToolAnnotations(
            read_only_hint=not tool.writes,
            destructive_hint=tool.is_destructive,
            idempotent_hint=not tool.writes,
            open_world_hint=tool.sends_externally,
        ),
        # Otherwise Claude Code hides a tool until the model thinks of searching for it.
        _meta={"anthropic/alwaysLoad": True},
    )


def result(reply: Reply) -> types.CallToolResult:
    return types.CallToolResult(
        content=[types.TextContent(text=replace_invalid_characters(reply.answer.text))],
        structured_content={**reply.answer.data, "project": reply.project},
    )


def text_result(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)])


def failure(message: str) -> types.CallToolResult:
    content = types.TextContent(text=replace_invalid_characters(message))
    return types.CallToolResult(content=[content], is_error=True)


def form(question: Question) -> types.ElicitRequest:
    # Some clients auto-accept a form with no fields, so agreeing requires a checkbox.
    checkbox = {"type": "boolean", "title": "Yes. Otherwise it waits for `afterword review`"}
    schema = {
        "type": "object",
        "properties": {_CONFIRM_FIELD: checkbox},
        "required": [_CONFIRM_FIELD],
    }
    params = types.ElicitRequestFormParams(message=question.reason, requested_schema=schema)
    return types.ElicitRequest(params=params)


def is_agreement(response: object) -> bool:
    if not isinstance(response, types.ElicitResult) or response.action != "accept":
        return False
    return (response.content or {}).get(_CONFIRM_FIELD) is True
