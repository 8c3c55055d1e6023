"""Derives a session's title from its first prompts."""

from afterword.store.tables import Tables
from afterword.text.secrets import redact
from afterword.text.similarity import term_set
from afterword.text.titles import truncate
from afterword.text.tokenize import total_salience

TITLE_CHARACTERS = 100

_PROMPTS = 4
_MIN_SALIENCE = 1.5
# Truncate before redacting, but far enough out that no secret in the shown part is split.
_READ_CHARACTERS = 7000
_PLAN_PREAMBLE = "Implement the following plan:"


def session_title(tables: Tables, project: str | None, session: str) -> str:
    """Return its first prompt that names a subject, unlike "hi". Empty if it has no live prompt."""
    first = ""
    for text in tables.sessions.first_prompts(project, session, _PROMPTS, _READ_CHARACTERS):
        text = text.removeprefix(_PLAN_PREAMBLE).strip()
        if text.startswith("#") and text.lstrip("#").startswith(" "):
            text = text.lstrip("#").partition("\n")[0]
        if total_salience(term_set(text[:TITLE_CHARACTERS])) >= _MIN_SALIENCE:
            first = text
            break
        first = first or text
    return truncate(redact(first), TITLE_CHARACTERS)
