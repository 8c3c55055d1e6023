"""Finds the files in a shell command, and strips their contents, such as heredocs, from it."""

import re

OMITTED = "…"

_MAX_ARGUMENT_CHARACTERS = 300
_HEREDOC = r"""(?<!<)<<[-~]?[ \t]*\\?(?:(["'])([^"'\n]{1,80})\1|([A-Za-z_]\w*+))"""
_POWERSHELL_HERE_STRING = r"""(?s)@(["'])\r?\n.*?(?:\n\1@|\Z)"""
_QUOTED = r"""'[^']*+'?|"(?:[^"\\]++|\\.?)*+"?"""
# Matched only to be skipped, since a quotation mark in an escape or comment opens no string.
_INERT = r"\\.|(?<!\S)#[^\n]*"
_WORD = rf"""(?:{_QUOTED}|\\.|[^\s'"\\|&;<>()])++"""
_TO_FILE = r"[ \t]*+(?:>>?+[ \t]*+(?!&|/dev/)|\|[^;&\n]{0,80}?(?:\btee\b|(?<!\d)>(?!&| ?/dev/)))"
_PRINTED = rf"(?s){_INERT}|{_QUOTED}|\b(echo|printf)(?:[ \t]++(?!\d>){_WORD})++"
_INLINE_VALUE = rf"(?s){_INERT}|{_QUOTED}|(<<<|(?i:-Value)\b)[ \t]*+{_WORD}"
_PATCHED = r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\r?$"
_PRINTS_FILES = r"(?:^|[;&|]) *(?:cat|bat|head|tail|nl|sed|less|Get-Content) ([^;&|<>]*)"
_QUOTED_PART = r"""'([^']*+)'?|"([^"]*+)"?|\\([ '"])"""
_PATH_WORD = r"""(?:'[^']*+'?|"[^"]*+"?|\\[ '"]|[^\s'"])++"""
_FILE_NAME = r"[\w.~/\\:@+-]*\w\.[A-Za-z]\w{0,9}"
_MAX_READING_CHARACTERS = 2000


def without_heredocs(command: str) -> str:
    """Replace the body of each heredoc and PowerShell here-string with `OMITTED`."""
    if "<<" not in command and "@" not in command:
        return command
    kept: list[str] = []
    ends: list[str] = []
    for line in command.split("\n"):
        if not ends:
            kept.append(line)
            ends = [match[2] or match[3] for match in re.finditer(_HEREDOC, line)]
        elif line.strip() == ends[0]:
            kept += [OMITTED, ends.pop(0)]
    if ends:
        kept.append(OMITTED)
    return re.sub(_POWERSHELL_HERE_STRING, OMITTED, "\n".join(kept))


def without_inline_text(command: str) -> str:
    """Drop text that is echoed into a file, and cut each quoted argument to its first line."""
    if ">" in command or "tee" in command:
        command = re.sub(_PRINTED, _omit_if_written, command)
    if "<<<" in command or "-value" in command.lower():
        command = re.sub(_INLINE_VALUE, lambda x: f"{x[1]} {OMITTED}" if x[1] else x[0], command)
    if "\n" in command or len(command) > _MAX_ARGUMENT_CHARACTERS:
        command = re.sub(rf"(?s){_INERT}|{_QUOTED}", _first_line, command)
    return command


def patched_paths(patch: str) -> list[str]:
    """Return the paths that a patch in the format of Codex's `apply_patch` names."""
    return re.findall(_PATCHED, patch) if "*** Begin Patch" in patch else []


def printed_paths(command: str) -> list[str]:
    """Return the words that may name a file which a command's first line prints or edits."""
    line = command[:_MAX_READING_CHARACTERS].partition("\n")[0]
    words = (x for part in re.findall(_PRINTS_FILES, line) for x in re.findall(_PATH_WORD, part))
    return [re.sub(_QUOTED_PART, r"\1\2\3", word) for word in words if word[:1] != "-"]


def read_paths(command: str) -> list[str]:
    """Return those of `printed_paths` that look like files with an extension."""
    return [word for word in printed_paths(command) if re.fullmatch(_FILE_NAME, word)]


def _omit_if_written(match: re.Match[str]) -> str:
    is_written = match[1] and re.compile(_TO_FILE).match(match.string, match.end())
    return f"{match[1]} {OMITTED}" if is_written else match[0]


def _first_line(match: re.Match[str]) -> str:
    quoted = match[0]
    line = quoted.partition("\n")[0][:_MAX_ARGUMENT_CHARACTERS]
    return quoted if line == quoted or quoted[0] in "\\#" else f"{line}{OMITTED}{quoted[0]}"
