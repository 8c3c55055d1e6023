"""Builds a message's metadata (branch, folder, actions) from its log, redacted and truncated."""

import posixpath
import re
from collections.abc import Callable, Sequence, Set
from contextlib import suppress
from pathlib import Path

from afterword.errors import InvalidInput
from afterword.git.worktree import Worktree
from afterword.history.logs import Call, LoggedMessage, SessionHeader
from afterword.records import Action, MessageMetadata
from afterword.store.history.metadata import MAX_ACTIONS, truncate_command, truncate_error
from afterword.store.projects.locate import ProjectLocation
from afterword.text.error_lines import error_lines
from afterword.text.escaping import replace_invalid_characters
from afterword.text.private_words import without_private_words
from afterword.text.secrets import redact
from afterword.text.shell_commands import without_inline_text
from afterword.text.value_matcher import ValueMatcher

_ABSOLUTE = r"/|[A-Za-z]:/"


class MetadataBuilder:
    """Builds the metadata and redacts the text of one session's messages, with caching."""

    def __init__(
        self,
        header: SessionHeader,
        blocklist: ValueMatcher,
        locate: Callable[[Path], ProjectLocation],
    ) -> None:
        self._session_cwd = header.cwd or ""
        self._blocklist = blocklist
        self._locate = locate
        self._roots: dict[str, str] = {}
        self._paths: dict[tuple[str, str], str | None] = {}
        self._names: dict[str, str] = {}
        self._commands: dict[str, str] = {}
        self._private: Set[str] = frozenset()

    def set_private_words(self, private_words: Set[str]) -> None:
        """From now on, also redact the words that have these hashes."""
        if private_words != self._private:
            self._private = private_words
            self._paths, self._names, self._commands = {}, {}, {}

    def metadata(
        self, message: LoggedMessage, calls: Sequence[Call], *, opens_turn: bool
    ) -> MessageMetadata:
        folder = self._path(".", message.cwd)
        return MessageMetadata(
            opens_turn=opens_turn,
            is_scripted=message.is_scripted,
            is_rewound=message.is_rewound,
            branch=message.branch and self._redact_name(message.branch),
            folder=None if folder == "." else folder,
            actions=tuple(filter(None, map(self._action, calls[:MAX_ACTIONS]))),
        )

    def clean(self, text: str, *, is_id: bool = False) -> str:
        """Redact blocklisted values, detected secrets and private words."""
        redacted = redact(self._blocklist.redact(replace_invalid_characters(text)), is_id=is_id)
        return without_private_words(redacted, self._private)

    def _action(self, call: Call) -> Action | None:
        if call.kind == "edit":
            path = self._path(call.text, call.cwd)
            return Action("edit", path, call.outcome) if path else None
        command = self._redact_command(call.text)
        if call.outcome != "failed":
            return Action("command", command, call.outcome)
        lines = error_lines(call.text, self.clean(call.output))
        return Action("command", command, "failed", truncate_error("\n".join(lines)))

    def _redact_command(self, text: str) -> str:
        if text not in self._commands:
            # Redact before truncating, since half of a secret would not be detected.
            self._commands[text] = truncate_command(without_inline_text(self.clean(text)))
        return self._commands[text]

    def _redact_name(self, name: str) -> str:
        if name not in self._names:
            self._names[name] = self.clean(name, is_id=True)
        return self._names[name]

    def _path(self, name: str, cwd: str | None) -> str | None:
        """Return the path relative to the worktree's root. None if it is outside, or in `.git`."""
        cwd = cwd or self._session_cwd
        if (name, cwd) not in self._paths:
            path = _relative_to_root(name, cwd, self._root(cwd)) if self._session_cwd else None
            self._paths[name, cwd] = path and self._redact_name(path)
        return self._paths[name, cwd]

    def _root(self, cwd: str) -> str:
        """Return the root of the session's worktree, or of a sibling worktree containing `cwd`."""
        if cwd not in self._roots:
            self._roots[cwd] = self._session_cwd
            with suppress(InvalidInput):
                if Path(self._session_cwd).is_absolute():
                    initial = self._locate(Path(self._session_cwd))
                    current = (
                        self._locate(Path(self._session_cwd, cwd))
                        if cwd != self._session_cwd
                        else initial
                    )
                    is_same = current.identifiers["folder"] == initial.identifiers["folder"]
                    self._roots[cwd] = str((current if is_same else initial).root)
        return self._roots[cwd]


def _relative_to_root(name: str, cwd: str, root: str) -> str | None:
    """Return the path relative to `root`, or None if it is outside or in `.git`.

    Tries lexically first, since the log may be from another system, or its folders deleted.
    """
    top, folder, file = (_with_slashes(x, root) for x in (root, cwd, name))
    file = posixpath.normpath(file if re.match(_ABSOLUTE, file) else f"{folder}/{file}")
    start = top.rstrip("/") + "/"
    if f"{file}/".startswith(start):
        path = file[len(start) :] or "."
        return None if ".git" in path.split("/") else path
    return Worktree(Path(root), Path(cwd)).path_of(name) if Path(cwd).is_absolute() else None


def _with_slashes(path: str, root: str) -> str:
    return path if root.startswith("/") else path.replace("\\", "/")
