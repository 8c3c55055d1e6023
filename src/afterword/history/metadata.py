"""Turns what a log shows beside a message into its metadata, fit to be stored."""

import posixpath
import re
from collections.abc import Sequence, Set
from contextlib import suppress
from pathlib import Path

from afterword.errors import InvalidInput
from afterword.git.file_drift import Worktree
from afterword.history.logs import Call, Header, Said
from afterword.records import Action, MessageMetadata
from afterword.store.history.metadata import MOST_ACTIONS, cut_command, cut_error
from afterword.store.projects.detection import locate_project
from afterword.text.display import well_formed
from afterword.text.error_lines import error_lines
from afterword.text.private_words import without_private_words
from afterword.text.secrets import redact
from afterword.text.shell_commands import without_inline_text
from afterword.text.value_matcher import Screen

_ABSOLUTE = r"/|[A-Za-z]:/"


class Describer:
    """For one session's messages."""

    def __init__(self, header: Header, screen: Screen) -> None:
        self._home = header.cwd or ""
        self._screen = screen
        self._roots: dict[str, str] = {}
        self._paths: dict[tuple[str, str], str | None] = {}
        self._names: dict[str, str] = {}
        self._commands: dict[str, str] = {}
        self._private: Set[str] = frozenset()

    def hide(self, private_words: Set[str]) -> None:
        """From now on, also redact the words that have these hashes."""
        if private_words != self._private:
            self._private = private_words
            self._paths, self._names, self._commands = {}, {}, {}

    def metadata(self, said: Said, calls: Sequence[Call], *, opens_turn: bool) -> MessageMetadata:
        folder = self._path(".", said.cwd)
        return MessageMetadata(
            opens_turn=opens_turn,
            is_scripted=said.is_scripted,
            is_rewound=said.is_rewound,
            branch=said.branch and self._name(said.branch),
            folder=None if folder == "." else folder,
            actions=tuple(filter(None, map(self._action, calls[:MOST_ACTIONS]))),
        )

    def clean(self, text: str, *, is_id: bool = False) -> str:
        redacted = redact(self._screen.redact(well_formed(text)), is_id=is_id)
        return without_private_words(redacted, self._private)

    def _action(self, call: Call) -> Action | None:
        if call.kind == "edit":
            path = self._path(call.text, call.cwd)
            return Action("edit", path, call.outcome) if path else None
        command = self._command(call.text)
        if call.outcome != "failed":
            return Action("command", command, call.outcome)
        lines = error_lines(call.text, self.clean(call.output))
        return Action("command", command, "failed", cut_error("\n".join(lines)))

    def _command(self, text: str) -> str:
        if text not in self._commands:
            # Each text is redacted before it is cut, since half of a secret would not be found.
            self._commands[text] = cut_command(without_inline_text(self.clean(text)))
        return self._commands[text]

    def _name(self, name: str) -> str:
        if name not in self._names:
            self._names[name] = self.clean(name, is_id=True)
        return self._names[name]

    def _path(self, name: str, cwd: str | None) -> str | None:
        """From the root of the working tree. None if it is outside, or in `.git`."""
        cwd = cwd or self._home
        if (name, cwd) not in self._paths:
            path = _from_root(name, cwd, self._root(cwd)) if self._home else None
            self._paths[name, cwd] = path and self._name(path)
        return self._paths[name, cwd]

    def _root(self, cwd: str) -> str:
        """Of the session's working tree, or of another one of its repository that holds `cwd`."""
        if cwd not in self._roots:
            self._roots[cwd] = self._home
            with suppress(InvalidInput):
                if Path(self._home).is_absolute():
                    home = locate_project(Path(self._home))
                    here = locate_project(Path(self._home, cwd)) if cwd != self._home else home
                    is_same = here.marks["folder"] == home.marks["folder"]
                    self._roots[cwd] = str((here if is_same else home).root)
        return self._roots[cwd]


def _from_root(name: str, cwd: str, root: str) -> str | None:
    """By spelling first, since the log may be from another system, or its folders gone."""
    top, folder, file = (_with_slashes(x, root) for x in (root, cwd, name))
    file = posixpath.normpath(file if re.match(_ABSOLUTE, file) else f"{folder}/{file}")
    start = top.rstrip("/") + "/"
    if f"{file}/".startswith(start):
        path = file[len(start) :] or "."
        return None if ".git" in path.split("/") else path
    return Worktree(Path(root), Path(cwd)).path_of(name) if Path(cwd).is_absolute() else None


def _with_slashes(path: str, root: str) -> str:
    return path if root.startswith("/") else path.replace("\\", "/")
