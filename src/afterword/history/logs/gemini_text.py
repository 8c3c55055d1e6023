"""Separates the person's and the model's words from the rest of a Gemini CLI message."""

import re

from afterword.history.logs.events import LogGap
from afterword.history.logs.fields import (
    Row,
    message_text,
    objects,
    string,
    type_names,
    unknown_type_gap,
)
from afterword.host_specs.gemini_prompts import shown_words

_PART_FIELDS = type_names("""
    codeExecutionResult executableCode fileData functionCall functionResponse inlineData text
    thought thoughtSignature
""")
# How the messages begin that the host writes in the person's role.
_HOST_OPENINGS = (
    "<scratchpad>",
    "<session_context>",
    "<state_snapshot>",
    "Here is a summary of changes in the user's editor context",
    "Here is the user's editor context",
    "I ran the following shell command:\n```",
    "System: Please continue.",
    "System: Potential loop detected.",
    "This is the Gemini CLI. We are setting up the context",
    "User has manually exited Plan Mode.",
    "[Function Response:",
    "[System: ",
)
_CONTINUATION = "Please continue."
_INTERRUPTED = "[The previous response was interrupted before it completed.]"
_STEERING = r"(?s)User steering update:\n<user_input>(.*)</user_input>"


def parts(content: object) -> list[Row] | None:
    """Return a message's content as a list of parts, or None if it has no known shape."""
    listed = content if isinstance(content, list) else [content]
    found = [{"text": each} if isinstance(each, str) else each for each in listed]
    known = [each for each in objects(found) if isinstance(each.get("text", ""), str)]
    return known if len(known) == len(found) else None


def unknown_parts(content: list[Row]) -> list[LogGap]:
    unknown = (each for each in content if each and _PART_FIELDS.isdisjoint(each))
    return [unknown_type_gap(next(iter(each)), "part") for each in unknown]


def has_results(row: Row) -> bool:
    return any("functionResponse" in each for each in parts(row.get("content")) or ())


def reply(row: Row) -> str:
    return "".join(_texts(row.get("content")))


def is_copied_reply(row: Row) -> bool:
    """Whether a reply that the host wrote repeats one, rather than filling in for a missing one."""
    has_call = any("functionCall" in each for each in parts(row.get("content")) or ())
    return has_call or reply(row) not in ("", _INTERRUPTED)


def typed(row: Row) -> list[str]:
    """Return the blocks that the person typed in a message with the user role."""
    sent = _texts(row.get("content"))
    hints = [match[1] for text in sent if (match := re.match(_STEERING, text))]
    if hints or has_results(row):
        return hints
    if row.get("displayContent") is not None:
        words = shown_words("".join(_texts(row["displayContent"])), "".join(sent))
    else:
        words = "".join(sent)
    text = message_text([words], "user")
    return [] if text in ("", _CONTINUATION) or text.startswith(_HOST_OPENINGS) else [words]


def _texts(content: object) -> list[str]:
    return [string(each.get("text")) for each in parts(content) or () if not each.get("thought")]
