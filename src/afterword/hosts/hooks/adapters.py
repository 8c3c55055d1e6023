"""Hook adapters: how Claude Code and Codex differ, and the output format that each expects."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from afterword.errors import InvalidInput
from afterword.recall.token_budget import Limit
from afterword.runtime.shell_caller import CLAUDE_SESSION
from afterword.text.display import truncate
from afterword.text.prompt_directives import storable_text

Output = dict[str, object]

_MAX_CAUSE_CHARACTERS = 500
_MAX_FIRST_LINE_BYTES = 1024 * 1024


class Dialect:
    """The hook adapter for Claude Code, and the base class for other hosts."""

    host = "claude-code"
    has_server_rules = True
    """Whether the model is sure to be shown the MCP server's instructions, which are the rules."""
    cap = Limit(code_units=9500)
    """Past 10,000 the model gets only the start. The margin is for failure and model notices."""

    def is_interactive(self, log: Path | None) -> bool:
        # `claude -p` and the SDKs name themselves sdk-cli, sdk-ts and so on.
        entry = os.environ.get("CLAUDE_CODE_ENTRYPOINT")
        return entry in ("cli", "claude-vscode", "claude-desktop")

    def is_scripted(self, log: Path | None) -> bool:
        return os.environ.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk-")

    def is_subagent(self, log: Path | None) -> bool:
        """Whether the session log shows a subagent that the event's `agent_id` does not."""
        return False

    def start(self, log: Path | None) -> str | None:
        """The folder in which the session began. The event's `cwd` follows the agent's `cd`."""
        if (folder := os.environ.get("CLAUDE_PROJECT_DIR")) or not (log and log.is_file()):
            return folder
        from afterword.history.logs.reader import header_of

        return header.cwd if (header := header_of(log)) else None

    def name_session(self, session: str) -> None:
        """Export the session id to the agent's shell. This works only at a session's start."""
        import shlex

        if path := os.environ.get("CLAUDE_ENV_FILE"):
            with suppress(OSError), Path(path).open("a", encoding="utf-8") as file:
                file.write(f"export {CLAUDE_SESSION}={shlex.quote(session)}\n")

    def words(self, prompt: str) -> str:
        """The person's own part of a prompt, as capture will read it."""
        return storable_text(prompt)

    def go_on(self, text: str) -> Output:
        """Return the stop hook's output that makes the model continue with `text`."""
        return context_output("Stop", text)


class Codex(Dialect):
    """The hook adapter for Codex."""

    host = "codex"
    has_server_rules = False
    cap = Limit(bytes=9600, tokens=2400)

    def is_interactive(self, log: Path | None) -> bool:
        return _session_source(log) in ("cli", "vscode")

    def is_scripted(self, log: Path | None) -> bool:
        return _session_source(log) == "exec"

    def is_subagent(self, log: Path | None) -> bool:
        # Most sources are plain words, and the log readers are slow to import.
        if not (log and re.search(rb'"source":\s*\{', _first_line(log))):
            return False
        from afterword.host_specs.codex import is_subagent_source

        return is_subagent_source(_session_source(log))

    def start(self, log: Path | None) -> str | None:
        # Only the one string is parsed, since the log readers are slow to import.
        match = re.search(rb'"cwd":\s*("(?:[^"\\]|\\.)*")', _first_line(log)) if log else None
        with suppress(ValueError):
            return json.loads(match[1]) if match else None
        return None

    def name_session(self, session: str) -> None:
        """Do nothing, since Codex exports the session id itself."""

    def words(self, prompt: str) -> str:
        if not (prompt := super().words(prompt)).startswith("#"):
            return prompt
        from afterword.host_specs.codex import request_in

        return request_in(prompt)

    def go_on(self, text: str) -> Output:
        # This comes back as a prompt. The tag keeps it from being taken for the person's.
        return {"decision": "block", "reason": f"<afterword-reminder>{text}</afterword-reminder>"}


def find_dialect(arguments: Sequence[str]) -> Dialect:
    for dialect in (Dialect(), Codex()):
        if dialect.host in map(str.lower, arguments):
            return dialect
    raise InvalidInput("`afterword hook` takes the host's name: claude-code or codex.")


def context_output(event: str, text: str) -> Output:
    """Return the hook output that adds `text` to the model's context."""
    return {"hookSpecificOutput": {"hookEventName": event, "additionalContext": text}}


def unavailable_output(event: str, cause: str) -> Output:
    """Return the hook output that reports a failure to the person and the model.

    At a stop the model is not told, since that would prolong the turn.
    """
    notice = f"Memory: unavailable. {truncate(cause, _MAX_CAUSE_CHARACTERS)}"
    return {"systemMessage": notice, **({} if event == "Stop" else context_output(event, notice))}


def _first_line(log: Path) -> bytes:
    with suppress(OSError):
        if log.is_file():
            with log.open("rb") as file:
                return file.readline(_MAX_FIRST_LINE_BYTES)
    return b""


def _session_source(log: Path | None) -> object:
    from afterword.history.logs.fields import object_field
    from afterword.history.logs.reader import first_row

    return object_field(first_row(log), "payload").get("source") if log else None
