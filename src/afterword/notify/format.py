"""Validates, redacts and renders the text of a notification."""

import re

from afterword.errors import InvalidInput
from afterword.records import Caller
from afterword.settings import SettingsLayers
from afterword.store.outbox import OutboxMessage
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.escaping import escape_controls, replace_invalid_characters
from afterword.text.plurals import counted
from afterword.text.secrets import REDACTED, redact
from afterword.text.titles import truncate

MAX_CHARACTERS = 4000
_DIGEST_LINES = 10
_LINE_LENGTH = 120

# Even a message of type `text` can mention people, be styled, and hide a link behind other words.
_TAG = r"(?i)<(?=\s*/?\s*(?:at|[abius])\b)"


def validate_text(tables: Tables, text: str, app_secret: str) -> str:
    """Validate and redact a text before it enters the outbox. Raises InvalidInput."""
    text = replace_invalid_characters(text).replace("\r\n", "\n").strip()
    if not text:
        raise InvalidInput("The message is empty. Give a text, or ask for the digest.")
    if len(text) > MAX_CHARACTERS:
        raise InvalidInput(
            f"The message has {len(text):,} characters. Shorten it to {MAX_CHARACTERS:,}."
        )
    return _redact(tables, text.replace(app_secret, REDACTED))


def heading(caller: Caller) -> str:
    """Return the line that attributes a message to an agent, or "" for the person."""
    return f"[Afterword] Sent by an agent ({caller.host})" if caller.is_agent else ""


def render(tables: Tables, layers: SettingsLayers, message: OutboxMessage) -> str:
    """Render the final text, with markup neutralized. A message without text is the digest."""
    name = message.project and tables.projects.name(message.project)
    in_project = f" in {truncate(redact(name), _LINE_LENGTH)}" if name else ""
    text = (
        _digest(tables, layers, message.project, in_project)
        if message.text is None
        else message.text
    )
    full_text = f"{message.heading}{in_project}:\n{text}" if message.heading else text
    return re.sub(_TAG, "＜", escape_controls(full_text)).replace("](", "] (")


def _redact(tables: Tables, text: str) -> str:
    return redact(tables.blocklist.redact(text))


def _digest(tables: Tables, layers: SettingsLayers, project: str | None, in_project: str) -> str:
    """Render the list of proposals that await review."""
    strict = layers.resolve(tables.project_settings.of(project)).strict
    pending = tables.memories.awaiting_review(Visibility(project, strict=strict, all_tasks=True))
    lines = [f"{counted(len(pending), 'memory is', 'memories are')} unreviewed{in_project}."]
    for memory in pending[:_DIGEST_LINES]:
        label = memory.proposal.action if memory.proposal else memory.kind
        preview = truncate(_redact(tables, memory.text), _LINE_LENGTH)
        lines.append(f"- {tables.short_id(memory.id)} {label}: {preview}")
    if len(pending) > _DIGEST_LINES:
        lines.append(f"- and {len(pending) - _DIGEST_LINES:,} more")
    return "\n".join([*lines, "Decide with: afterword review"])
