"""Tells whether a command worked when its exit status is that of a filter, as in `make | tail`."""

import re
from collections.abc import Iterator

from afterword.text.error_lines import may_report_failure
from afterword.text.shell_commands import OMITTED

# These only look. Their failure is an answer, and their success repairs nothing.
INSPECTS = r"""(?x)
    (?:ls|ll|cat|head|tail|grep|egrep|rg|ag|find|fd|sed\ -n|awk|wc|nl|echo|printf|pwd|which|type
    |test|\[|stat|file|diff|cmp|tree|jq|sort|du|df|ps|lsof|sleep|true|date|less|cd|printenv
    |git\ (?:-C\ \S+\ )?(?:status|diff|log|show|grep|blame|ls-\w+|rev-\w+|branch|cat-file|remote)
    |go\ (?:doc|list|env)|\S+\ (?:--help|--version|-h)\b)(?:\s|$)"""

_QUOTED = r"""(?s)\\.|'[^']*+'|"(?:[^"\\]++|\\.)*+\""""
_HEREDOC_REST = rf"\n{OMITTED}\n\w+"
_OPERATOR = r"(&&|\|\||\|&?|;|\n)\s*"
_NO_WORK = r"(?:tee|cut|tr|uniq|column|set|export|fi|done|#.*|\w+=\S*$|(?:Select|Out)-\w+)(?:\s|$)"
_PIPES = ("|", "|&")
_KEEPS_THE_END = r"(?:tail|tee|cat)(?:\s|$)"
_HEAD = r"head(?: -(?:n ?)?(\d{1,9}))?$"
_DISCARDS = r"(?<![02-9])>>? ?[^&\s]|2> ?/dev/null"


def is_masked(command: str) -> bool:
    return any(_masked_pipelines(command))


def has_worked(command: str, output: str) -> bool:
    """For one that exited with 0. Where that is masked, its output must show nothing amiss."""
    pipelines = list(_masked_pipelines(command))
    is_shown = all(
        not re.search(_DISCARDS, program) and all(_shows_end(x, output) for x in filters)
        for program, *filters in pipelines
    )
    return not pipelines or (is_shown and not may_report_failure(output))


def _masked_pipelines(command: str) -> Iterator[list[str]]:
    """Each program that does work and whose failure the status would not show, with its filters."""
    if not re.search(r"[|;\n]", command):
        return
    plain = re.sub(_HEREDOC_REST, "", re.sub(_QUOTED, "_", command.replace("\\\n", " ")))
    pieces = re.split(_OPERATOR, plain.strip("; \n"))
    parts, operators = [x.strip(" \t()") for x in pieces[::2]], [*pieces[1::2], ""]
    ignoring = ("||",) if re.search(r"\bset -\w*e", plain) else ("||", ";", "\n")
    last_ignored = max((at for at, x in enumerate(operators) if x in ignoring), default=-1)
    has_pipefail, start = "pipefail" in plain, 0
    for end, operator in enumerate(operators):
        if operator in _PIPES:
            continue
        first = next((at for at in range(start, end + 1) if _does_work(parts[at])), None)
        if first is not None and (end <= last_ignored or (first < end and not has_pipefail)):
            yield parts[first : end + 1]
        start = end + 1


def _does_work(part: str) -> bool:
    return bool(part) and not (re.match(INSPECTS, part) or re.match(_NO_WORK, part))


def _shows_end(filter_: str, output: str) -> bool:
    if head := re.match(_HEAD, filter_):
        # Hosts trim blank lines, so only a clearly shorter output is known to be whole.
        return output.count("\n") + 3 < int(head[1] or 10)
    return re.match(_KEEPS_THE_END, filter_) is not None
