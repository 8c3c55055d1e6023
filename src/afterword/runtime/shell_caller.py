"""Tells an agent's shell from the person's, by the variables that hosts set."""

import os

from afterword.records import Author, Caller

CLAUDE_SESSION = "AFTERWORD_CLAUDE_SESSION_ID"
"""Set by our hook, since Claude Code does not export the session id to its shell."""
AGENT_MARKERS = {
    "DSH_SESSION_ID": "dsh",
    CLAUDE_SESSION: "claude-code",
    "CLAUDECODE": "claude-code",
    "CODEX_THREAD_ID": "codex",
    "CODEX_SESSION_ID": "codex",
    "CODEX_SANDBOX": "codex",
    "CODEX_SANDBOX_NETWORK_DISABLED": "codex",
    "CODEX_CI": "codex",
    "GEMINI_CLI": "gemini",
    "CURSOR_AGENT": "cursor",
    "OPENCODE": "opencode",
    "OPENCODE_CLIENT": "opencode",
    "OPENCODE_TERMINAL": "opencode",
}


def shell_caller(front_end: str) -> Caller:
    """Identify the caller: an agent if this process was started from its shell, else a person."""
    for marker, host in AGENT_MARKERS.items():
        if (value := os.environ.get(marker)) and not (host == "opencode" and _is_opencode_panel()):
            return Caller(Author.AGENT, host, value if marker.endswith("_ID") else None)
    return Caller(Author.PERSON, front_end)


def _is_opencode_panel() -> bool:
    """Whether this is the person's terminal panel in OpenCode.

    The panel has the agent's environment variables, but the agent has no TTY.
    """
    return bool(os.environ.get("OPENCODE_TERMINAL")) and any(map(os.isatty, range(3)))
