"""Infers whether a command succeeded when its exit status is masked, as in `make | tail`."""

import re
from collections.abc import Iterator

from afterword.text.error_lines import (
    diagnostic_lines,
    error_lines,
    head_and_tail,
    may_report_failure,
)
from afterword.text.shell_commands import OMITTED

# Read-only commands. Their failure is a result rather than an error, and their success is no fix.
READ_ONLY_COMMAND = r"""(?x)
    (?:ls|ll|cat|head|tail|grep|egrep|rg|ag|find|fd|sed\ -n|awk|wc|nl|echo|printf|pwd|which|type
    |test|\[|stat|file|diff|cmp|tree|jq|sort|du|df|ps|lsof|sleep|true|date|less|cd|printenv
    |git\ (?:-C\ \S+\ )?(?:status|diff|log|show|grep|blame|ls-\w+|rev-\w+|branch|cat-file|remote)
    |go\ (?:doc|list|env)|\S+\ (?:--version|-h)\b|(?:[\w./:-]+\ ){1,4}--help)(?:\s|$)"""

_QUOTED = r"""(?s)\\.|'[^']*+'|"(?:[^"\\]++|\\.)*+\""""
_HEREDOC_REST = rf"\n{OMITTED}\n\w+"
_OPERATOR = r"(&&|\|\||\|&?|;|\n)\s*"
_NO_WORK = r"(?:tee|cut|tr|uniq|column|set|export|fi|done|#.*|\w+=\S*$|(?:Select|Out)-\w+)(?:\s|$)"
_PIPES = ("|", "|&")
_KEEPS_THE_END = r"(?:tail|tee|cat)(?:\s|$)"
_HEAD = r"head(?: -(?:n ?)?(\d{1,9}))?$"
_DISCARDS = r"(?<![02-9])>>? ?[^&\s]|2> ?/dev/null"


def is_masked(command: str) -> bool:
    """Whether a pipe, `;`, `||` or a later line can hide a failure from the exit status."""
    return any(_masked_pipelines(command))


def has_succeeded(command: str, output: str) -> bool:
    """Whether a command that exited with 0 succeeded.

    If the status is masked, the end of the output must be visible and must report no failure.
    """
    pipelines = list(_masked_pipelines(command))
    is_shown = all(
        not re.search(_DISCARDS, program) and all(_shows_end(x, output) for x in filters)
        for program, *filters in pipelines
    )
    return not pipelines or (is_shown and not may_report_failure(output))


def failure_lines(command: str, output: str, has_failed: bool | None) -> list[str]:
    """Return the error lines of a command that failed, or none.

    `has_failed` is by the exit status. Where that is unknown or masked, only a diagnostic counts.
    """
    if has_failed is False and not is_masked(command):
        return []
    # That `grep` found nothing is a result, and what `cat` prints is a file's content.
    if not any(map(_does_work, _split(command)[0])):
        return []
    output = head_and_tail(output)
    return error_lines(command, output) if has_failed else diagnostic_lines(command, output)


def _split(command: str) -> tuple[list[str], list[str]]:
    """Return the simple commands, without quoted text, and the operator after each."""
    plain = re.sub(_HEREDOC_REST, "", re.sub(_QUOTED, "_", command.replace("\\\n", " ")))
    pieces = re.split(_OPERATOR, plain.strip("; \n"))
    return [x.strip(" \t()") for x in pieces[::2]], [*pieces[1::2], ""]


def _masked_pipelines(command: str) -> Iterator[list[str]]:
    """Yield each program that does work and whose failure would be masked, with its filters."""
    if not re.search(r"[|;\n]", command):
        return
    parts, operators = _split(command)
    plain = "\n".join(parts)
    masking_operators = ("||",) if re.search(r"\bset -\w*e", plain) else ("||", ";", "\n")
    last_ignored = max(
        (index for index, x in enumerate(operators) if x in masking_operators), default=-1
    )
    has_pipefail, start = "pipefail" in plain, 0
    for end, operator in enumerate(operators):
        if operator in _PIPES:
            continue
        first = next((index for index in range(start, end + 1) if _does_work(parts[index])), None)
        if first is not None and (end <= last_ignored or (first < end and not has_pipefail)):
            yield parts[first : end + 1]
        start = end + 1


def _does_work(part: str) -> bool:
    return bool(part) and not (re.match(READ_ONLY_COMMAND, part) or re.match(_NO_WORK, part))


def _shows_end(filter_: str, output: str) -> bool:
    """Whether the filter has let the end of the output through."""
    if head := re.match(_HEAD, filter_):
        # Hosts trim blank lines, so only a clearly shorter output is known to be whole.
        return output.count("\n") + 3 < int(head[1] or 10)
    return re.match(_KEEPS_THE_END, filter_) is not None
