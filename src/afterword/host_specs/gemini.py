"""Gemini CLI: its spec and its hook adapter."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from afterword.host_specs import gemini_prompts, host_process
from afterword.host_specs.command_adapter import FAILED, SUCCEEDED, Answer, CommandAdapter
from afterword.host_specs.fields import Fields, table, text
from afterword.host_specs.hook_adapter import ToolKind
from afterword.host_specs.spec import (
    Folder,
    FolderTrust,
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

HOST = "gemini"

_PROVIDER_VARIABLES = (
    *("CODE_ASSIST_ENDPOINT", "GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL"),
    *("GOOGLE_GENAI_USE_GCA", "GOOGLE_GENAI_USE_VERTEXAI", "GEMINI_CLI_HOME"),
    *("GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_PROJECT_ID", "GOOGLE_CLOUD_LOCATION"),
)
# Its own program needs these to take notes, and it withholds them from a server unless asked.
_WITHHELD_VARIABLES = (
    *("GEMINI_API_KEY", "GEMINI_API_KEY_AUTH_MECHANISM", "GOOGLE_API_KEY"),
    *("GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_CLOUD_ACCESS_TOKEN", "GOOGLE_CLOUD_PROJECT"),
    "NODE_EXTRA_CA_CERTS",
)
_FILE_NAME = rb'(?:"context"\s*:\s*\{[^}]*?"fileName"|"contextFileName")\s*:\s*\[?\s*"([\w.-]+)"'
# The lines that follow a shell command's output.
_SHELL_RESULT = (
    r"(?s)(?:<untrusted_context>\n)?(?:Output: )?(.*?)(\nExit Code: -?\d+)?"
    r"(?:\n(?:Signal|Background PIDs|Process Group PGID): [^\n]*+)*+(?:\n</untrusted_context>)?"
)

_EVENTS = {
    "SessionStart": "SessionStart",
    "BeforeAgent": "UserPromptSubmit",
    "BeforeTool": "PreToolUse",
    "AfterTool": SUCCEEDED,
    "PreCompress": "PreCompact",
    "AfterAgent": "Stop",
}
_TOOLS: Mapping[str, tuple[ToolKind, str]] = {
    "run_shell_command": ("command", "command"),
    **dict.fromkeys(("read_file", "write_file", "replace"), ("file", "file_path")),
    **dict.fromkeys(("grep_search", "glob"), ("search", "pattern")),
    "google_web_search": ("search", "query"),
    "invoke_agent": ("task", "prompt"),
}
_SEARCHED_ARGUMENTS = {"grep_search": "dir_path"}


class GeminiAdapter(CommandAdapter):
    """The hook adapter for Gemini CLI."""

    host = HOST
    command_events = _EVENTS
    tools = _TOOLS
    searched_arguments = _SEARCHED_ARGUMENTS
    names_subagents = False
    headless_arguments = gemini_prompts.PROMPT_OPTIONS
    editor_arguments = ("--acp", "--experimental-acp")

    def rename(self, name: str, fields: Fields) -> tuple[str, Fields]:
        if name == "SessionStart":
            return name, {**fields, "drops_context": fields.get("source") == "clear"}
        if name == "UserPromptSubmit" and (sent := text(fields, "prompt")):
            return name, {**fields, "prompt": self._typed(sent, fields)}
        # A stop's `prompt_response` joins all of a turn's replies, so the log is read instead.
        if name != SUCCEEDED:
            return name, fields
        result = re.fullmatch(_SHELL_RESULT, text(fields, "tool_response.llmContent"))
        assert result
        # The model is not given the context of a tool that reported an error.
        drops_context = bool(table(fields, "tool_response").get("error"))
        renamed = {**fields, "output": result[1], "drops_context": drops_context}
        return FAILED if result[2] else SUCCEEDED, renamed

    def _typed(self, sent: str, fields: Fields) -> str:
        pid, arguments = self._host_pid(), self._host_arguments()
        if pid is None or not set(arguments).isdisjoint(self.editor_arguments):
            return sent
        if self.is_scripted(None):
            return gemini_prompts.headless(sent, arguments)
        log = Path(text(fields, "transcript_path"))
        return gemini_prompts.at_terminal(sent, log, host_process.start_time(pid))

    def shows_server_rules(self) -> bool:
        # With a terminal, it begins the conversation before its servers have connected.
        return not self.is_interactive(None)

    def respond(self, answer: Answer, fields: Fields) -> list[Mapping[str, object]]:
        event = text(fields, "hook_event_name")
        context = {"hookEventName": event, "additionalContext": answer.context}
        output = {
            "hookSpecificOutput": answer.context and context,
            # Its dialog shows the message, and not the reason.
            "systemMessage": answer.reason if answer.decision == "ask" else answer.message,
            "decision": answer.decision,
            "reason": answer.reason,
        }
        return [output]


def _why_hooks_are_skipped(settings: SettingsFile, _: SettingsFile, __: Handlers) -> str | None:
    is_off = settings.get(("hooksConfig", "enabled")) is False
    return f"Hooks are turned off under hooksConfig in {settings.path}." if is_off else None


def _trust_file(folder: Path) -> Path:
    return Path(os.environ.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or folder / "trustedFolders.json")


def _is_trusted(settings: SettingsFile, choices: SettingsFile, folder: Path) -> bool:
    """The rule with the longest path decides. An editor can overrule it, which is not seen here."""
    if (forced := os.environ.get("GEMINI_CLI_TRUST_WORKSPACE")) in ("true", "false"):
        return forced == "true"
    if settings.get(("security", "folderTrust", "enabled")) is False:
        return True
    for path, level in sorted(choices.get(()).items(), key=lambda rule: -len(rule[0])):
        top = Path(path).parent if level == "TRUST_PARENT" else Path(path)
        if folder.resolve().is_relative_to(os.path.realpath(top)):
            return level in ("TRUST_FOLDER", "TRUST_PARENT")
    return False


def context_file_name(settings: bytes) -> str | None:
    """Return the name that the settings give the instruction file, if they rename it."""
    # A regex, since the settings may have comments and only the first name is needed.
    chosen = re.search(_FILE_NAME, re.sub(rb"(?m)^\s*//.*", b"", settings))
    return chosen[1].decode() if chosen else None


SPEC = HostSpec(
    HOST,
    "Gemini CLI",
    Folder(".gemini", "GEMINI_CLI_HOME", ".gemini"),
    instructions=InstructionSpec(("GEMINI.md",), renamed_by=("settings.json", context_file_name)),
    mcp=McpSpec(
        lambda folder: folder / "settings.json",
        allowing={"trust": True},
        referenced_variables=_WITHHELD_VARIABLES,
    ),
    hooks=HookSpec(
        GeminiAdapter(),
        "settings.json",
        timeout_unit=1000,
        # Without a name, it shows the whole command beside each message.
        options={"name": "afterword"},
        # The automatic one comes before every request, whether or not anything is compressed.
        matchers={"PreCompress": "manual"},
        denies_on_failure=True,
        why_skipped=_why_hooks_are_skipped,
        folder_trust=FolderTrust(
            _trust_file, _is_trusted, "Trust it when Gemini CLI asks, or with `/permissions` there."
        ),
    ),
    next_step="Gemini CLI runs no hooks in a folder until you have trusted it.",
    logs=LogSpec(
        "afterword.history.logs.gemini:GeminiReader",
        ("tmp",),
        patterns=("*/chats/session-*.jsonl", "*/chats/session-*.json"),
    ),
    model_provider="afterword.distill.providers.gemini:complete",
    provider_variables=_PROVIDER_VARIABLES,
    shell=ShellSpec(variables=("GEMINI_CLI",)),
    skills=SkillSpec(".gemini"),
    client_prefix="gemini",
)
