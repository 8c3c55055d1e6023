"""Codex: its spec, its hook adapter, and whether its settings trust Afterword's hooks."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from afterword.errors import InvalidInput
from afterword.host_specs.hook_adapter import (
    HookAdapter,
    LoggedFolder,
    Output,
    OutputCap,
    ResultEvent,
    ToolKind,
)
from afterword.host_specs.spec import (
    Folder,
    Handlers,
    HookSpec,
    HostSpec,
    InstructionSpec,
    LogSpec,
    McpSpec,
    SettingsFile,
    ShellSpec,
    SkillSpec,
)

HOST = "codex"

_ADDRESS_VARIABLES = ("CODEX_OSS_BASE_URL", "CODEX_OSS_PORT", "OPENAI_BASE_URL")
_MAX_FIRST_LINE_BYTES = 1024 * 1024
# The editor extension puts open files and selections ahead of this heading.
_REQUEST_HEADING = "## My request for Codex:"

_TOOLS: Mapping[str, tuple[ToolKind, str]] = {
    "Bash": ("command", "command"),
    "apply_patch": ("patch", "command"),
    "spawn_agent": ("task", "message"),
}
_RESULT_EVENTS: Mapping[str, ResultEvent] = {
    "PostToolUse": ResultEvent(("tool_response",), has_failed=None)
}
# A hook fails if it names a field that its event lacks, as most lack `agent_id`.
_SERVED_EVENTS: Mapping[str, tuple[str, ...]] = {
    "SessionStart": ("source",),
    "UserPromptSubmit": ("turn_id", "prompt"),
    "PreToolUse": ("tool_name", "tool_input"),
    "PostToolUse": ("tool_name", "tool_input", "tool_response"),
    "SubagentStart": ("agent_id", "agent_type"),
    "Stop": ("turn_id", "last_assistant_message", "stop_hook_active"),
}


class CodexAdapter(HookAdapter):
    """The hook adapter for Codex, which describes the session in the first row of its log."""

    host = HOST
    cap = OutputCap(bytes=9600, tokens=2400)
    served_events = _SERVED_EVENTS
    model_call_keys = ("callId", "x-codex-turn-metadata")
    tools = _TOOLS
    result_events = _RESULT_EVENTS
    # There are no `asking_modes`: Codex takes `ask` for a failure of the hook, and runs the call.

    def is_interactive(self, log: Path | None) -> bool:
        return _session_source(log) in ("cli", "vscode")

    def is_scripted(self, log: Path | None) -> bool:
        return _session_source(log) == "exec"

    def is_subagent(self, log: Path | None) -> bool:
        # Most sources are plain words, which spares a prompt from parsing the row.
        is_object = log and re.search(rb'"source":\s*\{', _first_line(log))
        return bool(is_object) and is_subagent_source(_session_source(log))

    def agent_of_call(self, fields: Mapping[str, object], meta: Mapping[str, object]) -> str:
        thread, path = meta.get("threadId"), fields.get("transcript_path")
        if not isinstance(thread, str) or thread == fields.get("session_id"):
            return ""
        # Its log overrules this, in case a thread of the person's ever shares a session's id.
        log = Path(path) if isinstance(path, str) and path else None
        return "" if self.is_interactive(log) or self.is_scripted(log) else thread

    def shows_server_rules(self) -> bool:
        return False

    def start_folder(self, log: Path | None, logged_folder: LoggedFolder) -> str | None:
        # Only the one string is parsed, since every event needs it.
        match = re.search(rb'"cwd":\s*("(?:[^"\\]|\\.)*")', _first_line(log)) if log else None
        with suppress(ValueError):
            return json.loads(match[1]) if match else None
        return None

    def own_words(self, prompt: str) -> str:
        return request_in(super().own_words(prompt))

    def continue_output(self, text: str) -> Output:
        # This comes back as a prompt. The tag keeps it from being taken for the person's.
        return {"decision": "block", "reason": f"<afterword-reminder>{text}</afterword-reminder>"}


def is_subagent_source(source: object) -> bool:
    """Whether a session's `source` field says that it is a subagent's or an internal one."""
    return isinstance(source, dict) and ("subagent" in source or "internal" in source)


def request_in(prompt: str) -> str:
    """Return the person's request, without the context that the editor extension prepends."""
    is_wrapped = prompt.startswith("# ") and _REQUEST_HEADING in prompt
    return prompt.partition(_REQUEST_HEADING)[2].strip() if is_wrapped else prompt


def _first_line(log: Path) -> bytes:
    with suppress(OSError):
        if log.is_file():
            with log.open("rb") as file:
                return file.readline(_MAX_FIRST_LINE_BYTES)
    return b""


def _session_source(log: Path | None) -> object:
    from afterword.text.jsonl import is_blank, parse_object, read_lines

    with suppress(OSError, InvalidInput):
        if log and log.is_file():
            with log.open("rb") as file:
                line = next((x for x in read_lines(file) if not is_blank(x)), b"")
            return _table(parse_object(line).get("payload")).get("source")
    return None


def _why_hooks_are_skipped(
    settings: SettingsFile, hooks: SettingsFile, handlers: Handlers
) -> str | None:
    features = _table(settings.get(("features",)))
    if features.get("hooks", features.get("codex_hooks")) is False:
        return f"Hooks are turned off under [features] in {settings.path}."
    states = _trust_states(settings, hooks)
    for keys, handler in handlers.items():
        event = re.sub(r"(?<=.)(?=[A-Z])", "_", str(keys[1])).lower()
        state = states.get(f"{event}:{keys[2]}:{keys[4]}", {})
        if state.get("enabled") is False:
            return f"The {keys[1]} hook is disabled in Codex."
        if not (trusted := state.get("trusted_hash")):
            return "The hooks are installed, but not trusted yet."
        # Codex normalizes any other field in its own way before it hashes.
        is_plain = handler.keys() == {"type", "command", "timeout"}
        if is_plain and len(hooks.get(keys[:3])) == 1 and trusted != _trust_hash(event, handler):
            return "The hooks have changed since you trusted them."
    return None


def _trust_states(settings: SettingsFile, hooks: SettingsFile) -> dict[str, dict[str, Any]]:
    """Return Codex's trust state by `event:group:handler`. Its own keys begin with the path."""
    states = {}
    for key, state in _table(settings.get(("hooks", "state"))).items():
        path, *position = key.rsplit(":", 3)
        if "\0" not in path and os.path.realpath(path) == os.path.realpath(hooks.path):
            states[":".join(position)] = _table(state)
    return states


def _trust_hash(event: str, handler: dict[str, Any]) -> str:
    import hashlib

    identity = {"event_name": event, "hooks": [{**handler, "async": False}]}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(text.encode(errors='replace')).hexdigest()}"


def _model_variables(settings: SettingsFile) -> list[str]:
    """Return the variables that choose a provider's address, or hold its key."""
    names = ["CODEX_API_KEY", *_ADDRESS_VARIABLES]
    for provider in map(_table, _table(settings.get(("model_providers",))).values()):
        names += [provider.get("env_key", ""), *_table(provider.get("env_http_headers")).values()]
    return [str(name) for name in names if name]


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


SPEC = HostSpec(
    HOST,
    "Codex",
    Folder(".codex", "CODEX_HOME"),
    instructions=InstructionSpec(override="AGENTS.override.md"),
    mcp=McpSpec(
        lambda folder: folder / "config.toml",
        "mcp_servers",
        allowing={"default_tools_approval_mode": "approve"},
        forwarding_key="env_vars",
        model_variables=_model_variables,
    ),
    hooks=HookSpec(CodexAdapter(), "hooks.json", why_skipped=_why_hooks_are_skipped),
    next_step="In Codex, open /hooks and trust Afterword's hooks. "
    "Until then it skips them, and nothing is recalled or captured.",
    logs=LogSpec(
        "afterword.history.logs.codex:CodexReader",
        ("sessions", "archived_sessions"),
        index_files=("history.jsonl", "session_index.jsonl"),
    ),
    model_provider="afterword.distill.providers.codex:complete",
    provider_variables=_ADDRESS_VARIABLES,
    shell=ShellSpec(
        ("CODEX_THREAD_ID", "CODEX_SESSION_ID"),
        ("CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED", "CODEX_CI"),
    ),
    skills=SkillSpec(".codex"),
    client_prefix="codex",
)
