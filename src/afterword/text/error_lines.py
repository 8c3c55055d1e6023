"""Extracts the error messages from a failed command's output."""

import re

_MAX_LINES = 4
# Far more than is stored, so that a secret is redacted before truncation hides its pattern.
_OUTPUT_CHARACTERS = 8 * 1024
_MAX_LINE_CHARACTERS = 2000
_ESCAPE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*\x07?)"
# A label that a task runner or CI puts before each line.
_LABEL = r"(?:\[[\w:./ -]{1,40}\] )?"
# Forms that only a program's diagnostic has.
_DIAGNOSTIC = rf"""(?x){_LABEL}(?:
    (?:E\ +|Uncaught\ |Caused\ by:\ )?[\w.$]*(?:Error|Exception)(?:\ \[\w+\])?:\ \S
  | (?i:fatal(?:\ error)?|error|panic|failed|assertion\ failed)(?:\[\w+\]|\ [A-Z]+\d+)?:\ +\S
  | (?:npm\ (?:ERR!|error)|ERR_[A-Z_]+|FAILED|ERROR|FATAL)\b[\ :\]]+\S
  | \S+(?:\(\d+,\d+\):|:\d+:\d+:|:\d+:\ (?:fatal\ )?error:|:\d+:\d+\ -\ error)\ \S
  | thread\ '.*'\ .*panicked
  | \(?[\w./-]+\)?:(?:\d+:)?\ .*(?i:command\ not\ found|no\ such\ file|permission\ denied
      |not\ permitted|no\ matches\ found|(?:illegal|invalid|unrecognized|unknown)\ (?:option|flag)
      |is\ a\ directory|syntax\ error|parse\ error|cannot\ )
)"""
_CUE = (
    r"(?i)\b(?:errors?|exception|fail(?:s|ed|ure)?|fatal|cannot|can't|could not|couldn't|unable"
    r"|not (?:found|allowed|permitted|defined|supported|installed|recognized|a )|no such|denied"
    r"|refused|rejected|invalid|unknown|unexpected|undefined|missing|timed? ?out|conflict"
    r"|expected|already|does not|doesn't|forbidden|unauthorized|killed|aborted|segmentation"
    r"|out of memory|must|requires?|too many|exceeded|mismatch)\b|(?-i:\bE[A-Z]{4,}\b)|[✗✘×✖]"
    r"|错误|失败|无法|找不到|不存在|拒绝|异常|超时"
)
# They only repeat that something failed, report success, or quote code.
_NOISE = (
    rf"(?i){_LABEL}(?:fail(?:ed)?$|exit (?:status|code) \d+|traceback \(most|npm (?:err!|error) a c"
    r"|error: script .* exited with|error (?:task|command) failed|make(?:\[\d+\])?: \*\*\*"
    r"|\W*elifecycle|0 (?:fail|error)|\(pass\)|[✓✔]|ok\s|--- pass|=== run|at \S"
    r"|\$ |found \d+ errors?\.$|\W*some errors were emitted|finished in |.*[{;]$"
    r"|\d+ +(?:\d+ +)?[|│])"
)
_SUCCESS = rf"(?i){_LABEL}(?:\(pass\)|[✓✔]|ok\s|pass\b|--- pass|=== run|(?:npm )?warn)"
_NONE_FAILED = r"\b0 fail"
_NO_ERRORS = r"(?i)\b(?:0|no) (?:fail|error)\w*|\b(?:fail|error)\w*[:=] ?0\b"
_EXITED = r"\bexit(?:ed)?\b\D{0,16}[1-9]|\bfailing\b|\bfailures\b|\bpanic|\bERR!"
# Their output is a file's content, in which any word can occur.
_PRINTS_FILES = (
    r"(?m)(?:^|[;&(]|\|\||\b(?:do|then|xargs)\s)\s*"
    r"(?:cat|head|tail|sed|awk|nl|less|bat|grep|rg|jq|diff|type|Get-Content"
    r"|git (?:diff|show|grep|blame))\s"
)


def error_lines(command: str, output: str) -> list[str]:
    """Return a few error lines, in order. Returns no lines rather than a file's content."""
    lines = [line for line in _lines(output) if not re.match(_NOISE, line)]
    found = [line for line in lines if re.match(_DIAGNOSTIC, line)]
    if not found and not re.search(_PRINTS_FILES, command):
        found = [line for line in lines if re.search(_CUE, line)] or lines[-1:]
    return found[:_MAX_LINES]


def diagnostic_lines(command: str, output: str) -> list[str]:
    """Return the error lines that show a failure by themselves, without an exit status."""
    if re.search(_PRINTS_FILES, command) or re.search(_NONE_FAILED, output):
        return []
    found = (line for line in _lines(output) if re.match(_DIAGNOSTIC, line))
    return [line for line in found if not re.match(_NOISE, line)][:_MAX_LINES]


def head_and_tail(output: str) -> str:
    """Keep the head and tail of a long output.

    The tail starts at a whole line, since a partial one could show half of a secret.
    """
    if len(output) <= 2 * _OUTPUT_CHARACTERS:
        return output
    start, end = output[:_OUTPUT_CHARACTERS], output[-_OUTPUT_CHARACTERS:]
    return "\n".join([re.sub(r"\s\S{0,200}\Z", "", start), end.partition("\n")[2]])


def may_report_failure(output: str) -> bool:
    """Whether the output may report a failure.

    What precedes a summary of no failures is ignored, since it is what the tests logged.
    """
    lines = _lines(output)
    start = max((index for index, x in enumerate(lines) if re.search(_NONE_FAILED, x)), default=0)
    rest = (re.sub(_NO_ERRORS, "", x) for x in lines[start:] if not re.match(_SUCCESS, x))
    return any(re.match(_DIAGNOSTIC, x) or re.search(f"{_CUE}|{_EXITED}", x) for x in rest)


def _lines(output: str) -> list[str]:
    plain = re.sub(_ESCAPE, "", output) if "\x1b" in output else output
    stripped = (" ".join(line[:_MAX_LINE_CHARACTERS].split()) for line in plain.splitlines())
    return [line for line in dict.fromkeys(stripped) if line]
