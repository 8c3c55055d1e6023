"""The text of a message as the chat gets it."""

import re

from afterword.errors import InvalidInput
from afterword.records import Caller
from afterword.settings import Layers
from afterword.store.outbox import OutboxMessage
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.display import counted, shortened, visible, well_formed
from afterword.text.secrets import REDACTED, redact

MAX_CHARACTERS = 4000
_DIGEST_LINES = 10
_LINE_LENGTH = 120

# Even a message of type `text` can mention people, be styled, and hide a link behind other words.
_TAG = r"(?i)<(?=\s*/?\s*(?:at|[abius])\b)"


def checked(tables: Tables, text: str, app_secret: str) -> str:
    """What may wait in the outbox."""
    text = well_formed(text).replace("\r\n", "\n").strip()
    if not text:
        raise InvalidInput("The message is empty. Give a text, or ask for the digest.")
    if len(text) > MAX_CHARACTERS:
        raise InvalidInput(
            f"The message has {len(text):,} characters. Shorten it to {MAX_CHARACTERS:,}."
        )
    return _redacted(tables, text.replace(app_secret, REDACTED))


def heading(caller: Caller) -> str:
    return f"[Afterword] Sent by an agent ({caller.host})" if caller.is_agent else ""


def written(tables: Tables, layers: Layers, letter: OutboxMessage) -> str:
    name = letter.project and tables.projects.name(letter.project)
    place = f" in {shortened(redact(name), _LINE_LENGTH)}" if name else ""
    text = _digest(tables, layers, letter.project, place) if letter.text is None else letter.text
    whole = f"{letter.heading}{place}:\n{text}" if letter.heading else text
    return re.sub(_TAG, "＜", visible(whole)).replace("](", "] (")


def _redacted(tables: Tables, text: str) -> str:
    return redact(tables.screens.redact(text))


def _digest(tables: Tables, layers: Layers, project: str | None, place: str) -> str:
    strict = layers.resolve(tables.switches.of(project)).strict
    waiting = tables.memories.awaiting_review(Visibility(project, strict=strict, all_tasks=True))
    lines = [f"{counted(len(waiting), 'proposal waits', 'proposals wait')} for review{place}."]
    for memory in waiting[:_DIGEST_LINES]:
        what = memory.proposal.action if memory.proposal else memory.kind
        excerpt = shortened(_redacted(tables, memory.text), _LINE_LENGTH)
        lines.append(f"- {tables.short_id(memory.id)} {what}: {excerpt}")
    if len(waiting) > _DIGEST_LINES:
        lines.append(f"- and {len(waiting) - _DIGEST_LINES:,} more")
    return "\n".join([*lines, "Decide with: afterword review"])
