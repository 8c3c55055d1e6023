"""Where each host reads its user-level instruction file."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from afterword.errors import InvalidInput
from afterword.hosts import file_transaction

# A regex, since Gemini's and Qwen's settings may have comments and only the first name is needed.
_GEMINI_FILE_NAME = re.compile(
    rb'(?:"context"\s*:\s*\{[^}]*?"fileName"|"contextFileName")\s*:\s*\[?\s*"([\w.-]+)"'
)


@dataclass(frozen=True)
class Target:
    """A host's instruction files, and how it chooses among them."""

    id: str
    title: str
    default_folder: str
    """Relative to the home folder."""
    names: tuple[str, ...] = ("AGENTS.md",)
    """File names, of which the host reads the first that exists. Empty if it has no such file."""
    variable: str | None = None
    """An environment variable that relocates the folder."""
    variable_subfolder: str = ""
    override: str | None = None
    """A file that shadows all the others unless it is empty."""
    fallback: str | None = None
    """A file, relative to the home folder, that the host reads when it has none of its own."""
    max_characters: int | None = None
    """How much of the file the host reads."""
    obsolete_file: str | None = None
    """A file in the folder that the host does not read, but where 0.1.0 put its block."""

    @property
    def folder(self) -> Path:
        if self.variable and (root := os.environ.get(self.variable)):
            return Path(root).expanduser().absolute() / self.variable_subfolder
        return Path.home() / self.default_folder

    def is_present(self) -> bool:
        return bool(self.default_folder) and os.path.isdir(self.folder)  # noqa: PTH112 - never raises

    def candidates(self) -> list[Path]:
        """Return every file that the host may read, in order of precedence."""
        names = [*filter(None, [self.override]), *self._names()]
        fallback = [Path.home() / self.fallback] if self.fallback else []
        return [self.folder / name for name in names] + fallback

    def file(self) -> Path | None:
        """Return the file that the host reads now or, if none exists, the one to create."""
        for path in self.candidates():
            content = file_transaction.read(path)
            if content is not None and (content.strip() or path.name != self.override):
                return path
        return self.folder / self._names()[0] if self.names else None

    def _names(self) -> tuple[str, ...]:
        if self.id in ("gemini", "qwen"):
            settings = file_transaction.read(self.folder / "settings.json") or b""
            if chosen := _GEMINI_FILE_NAME.search(re.sub(rb"(?m)^\s*//.*", b"", settings)):
                return (chosen[1].decode(),)
        return self.names


TARGETS = {
    target.id: target
    for target in (
        Target(
            "claude",
            "Claude Code",
            ".claude",
            ("CLAUDE.md",),
            "CLAUDE_CONFIG_DIR",
            obsolete_file="AGENTS.md",
        ),
        Target("codex", "Codex", ".codex", variable="CODEX_HOME", override="AGENTS.override.md"),
        Target("gemini", "Gemini CLI", ".gemini", ("GEMINI.md",), "GEMINI_CLI_HOME", ".gemini"),
        Target("cursor", "Cursor", ".cursor", ()),
        Target(
            "opencode",
            "OpenCode",
            ".config/opencode",
            variable="XDG_CONFIG_HOME",
            variable_subfolder="opencode",
            fallback=".claude/CLAUDE.md",
        ),
        Target("dsh", "DeepSeek Harness", ".dsh", variable="DSH_HOME"),
        Target("pi", "Pi", ".pi/agent", ("AGENTS.md", "CLAUDE.md"), "PI_CODING_AGENT_DIR"),
        Target("qwen", "Qwen Code", ".qwen", ("QWEN.md",), "QWEN_HOME"),
        Target("workbuddy", "WorkBuddy", ".workbuddy", ("MEMORY.md",), max_characters=4000),
        Target(
            "codebuddy", "CodeBuddy", ".codebuddy", ("CODEBUDDY.md",), obsolete_file="AGENTS.md"
        ),
        Target("deepseek", "DeepSeek", ".deepseek"),
        Target("doubao", "Doubao", ".doubao"),
        Target("grok", "Grok", ".grok"),
        Target("zigcode", "ZCode", ".zcode"),
        Target("kylinbot", "KylinBot", ".kylinbot/workspace"),
        Target("generic", "Any host that reads ~/AGENTS.md", "", ("AGENTS.md", "CLAUDE.md")),
    )
}


def find_target(target_id: str) -> Target:
    """Return the target with this id. Also accepts `claude-code`, the name that `install` uses."""
    name = target_id.lower()
    if target := TARGETS.get("claude" if name == "claude-code" else name):
        return target
    raise InvalidInput(f"{target_id!r} is not a known host. Choose from {', '.join(TARGETS)}.")
