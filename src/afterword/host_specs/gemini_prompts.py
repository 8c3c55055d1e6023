"""Finds what the person typed in a prompt to which Gemini CLI has added a template or its input."""

import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from afterword.text.host_text import ATTACHED_FILES, without_host_markup, without_host_text

PROMPT_OPTIONS = ("-p", "--prompt")

# Other sessions of the project add to the same input history.
_RECENT_LINES = 3


def input_history(log: Path) -> Path:
    """Return the file of all that was typed at a terminal in the project of a session log."""
    return log.parent.parent / "logs.json"


def shown_words(shown: str, sent: str) -> str:
    """Return the person's words, given what the host displayed and what it sent to the model.

    A prompt that a hook or the host adds to a turn is displayed as that turn's first.
    """
    words, sent = without_host_markup(shown).strip(), without_host_markup(sent).strip()
    # The paths after an @ are rewritten.
    start = words.partition("@")[0].rstrip()
    if sent.startswith(start or words) or ATTACHED_FILES.strip() in sent:
        return words
    # What was sent is a command's template.
    return "".join(words.split(maxsplit=1)[1:]) if words.startswith("/") else ""


def at_terminal(sent: str, log: Path, started_at: float) -> str:
    """Return the prompt, or a slash command's arguments in place of its template.

    The session log does not have the prompt yet, but the host's input history does. Its lines go by
    their time, since they keep a session's old id after /clear.
    """
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        lines = json.loads(input_history(log).read_bytes())[-_RECENT_LINES:]
        *earlier, last = (
            each["message"]
            for each in lines
            if datetime.fromisoformat(each["timestamp"]).timestamp() > started_at
        )
        if last.startswith("/") and without_host_text(sent) not in earlier:
            return shown_words(last, sent)
    return sent


def headless(sent: str, arguments: Sequence[str]) -> str:
    """Return the prompt with its option's words first, where the host has put piped input."""
    words = [part for x in arguments for part in (x.split("=", 1) if x[:1] == "-" else [x])]
    given = next((value for name, value in pairwise(words) if name in PROMPT_OPTIONS), "").strip()
    if given.startswith("/"):
        return shown_words(given, sent)
    if without_host_markup(sent).lstrip().startswith(given.partition("@")[0]):
        return sent
    return f"{given}\n\n{sent.rstrip().removesuffix(given)}"
