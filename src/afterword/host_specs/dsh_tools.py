"""The names and arguments of the Harness's own tools, and the form of a shell's result."""

import re

SHELLS = ("bash", "pwsh")
EDITOR_PATH_FIELDS: dict[str | None, str] = {
    "edit": "file_path",
    "write": "file_path",
    "str_replace_editor": "path",
}

_FAILURE = r"\n\[(?:exit code: -?\d+|killed by signal: [^\]\n]+|timed out after \d+ms)\]\Z"
# After a long result, and so after its exit status.
_SPILL_NOTE = r"\n\n\([^\n]* Full formatted result stored at: [^\n]*\)\Z"
_STILL_RUNNING = r"\Astarted background job |\[still running\b[^\n]*\]"
_MARKER_CHARACTERS = 600


def parse_shell_result(text: str) -> tuple[str, bool] | None:
    """Return what a command printed and whether it failed, or None if it is still running."""
    if note := re.search(_SPILL_NOTE, text[-_MARKER_CHARACTERS:]):
        text = text.removesuffix(note[0])
    if failure := re.search(_FAILURE, text[-_MARKER_CHARACTERS:]):
        text = text.removesuffix(failure[0]).removeprefix("(no output)")
    elif re.search(_STILL_RUNNING, text[-_MARKER_CHARACTERS:]):
        return None
    return text.replace("[stderr]\n", ""), failure is not None
