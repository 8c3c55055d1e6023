"""Takes the file contents out of a shell command."""

import re

OMITTED = "…"

_LONGEST_ARGUMENT = 300
_HEREDOC = r"""(?<!<)<<[-~]?[ \t]*\\?(?:(["'])([^"'\n]{1,80})\1|([A-Za-z_]\w*+))"""
_POWERSHELL_HERE_STRING = r"""(?s)@(["'])\r?\n.*?(?:\n\1@|\Z)"""
_QUOTED = r"""'[^']*+'?|"(?:[^"\\]++|\\.?)*+"?"""
# Matched only to be passed over, since a quotation mark in them opens nothing.
_INERT = r"\\.|(?<!\S)#[^\n]*"
_WORD = rf"""(?:{_QUOTED}|\\.|[^\s'"\\|&;<>()])++"""
_TO_FILE = r"[ \t]*+(?:>>?+[ \t]*+(?!&|/dev/)|\|[^;&\n]{0,80}?(?:\btee\b|(?<!\d)>(?!&| ?/dev/)))"
_PRINTED = rf"(?s){_INERT}|{_QUOTED}|\b(echo|printf)(?:[ \t]++(?!\d>){_WORD})++"
_GIVEN = rf"(?s){_INERT}|{_QUOTED}|(<<<|(?i:-Value)\b)[ \t]*+{_WORD}"
_PATCHED = r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\r?$"


def without_heredocs(command: str) -> str:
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
    return re.sub(_POWERSHELL_HERE_STRING, OMITTED, "\n".join(kept + [OMITTED] * bool(ends)))


def without_inline_text(command: str) -> str:
    """Without what is echoed into a file, and with each quoted argument cut to its first line."""
    if ">" in command or "tee" in command:
        command = re.sub(_PRINTED, _printed, command)
    if "<<<" in command or "-value" in command.lower():
        command = re.sub(_GIVEN, lambda x: f"{x[1]} {OMITTED}" if x[1] else x[0], command)
    if "\n" in command or len(command) > _LONGEST_ARGUMENT:
        command = re.sub(rf"(?s){_INERT}|{_QUOTED}", _first_line, command)
    return command


def patched_paths(patch: str) -> list[str]:
    """The files that a patch in the format of Codex's `apply_patch` names."""
    return re.findall(_PATCHED, patch) if "*** Begin Patch" in patch else []


def _printed(match: re.Match[str]) -> str:
    is_written = match[1] and re.compile(_TO_FILE).match(match.string, match.end())
    return f"{match[1]} {OMITTED}" if is_written else match[0]


def _first_line(match: re.Match[str]) -> str:
    quoted = match[0]
    line = quoted.partition("\n")[0][:_LONGEST_ARGUMENT]
    return quoted if line == quoted or quoted[0] in "\\#" else f"{line}{OMITTED}{quoted[0]}"
