"""Extracts a search query from a long prompt: the request, and the errors in what was pasted."""

import re
from dataclasses import dataclass

SHORT_CHARACTERS = 300
# People say what they want before or after what they paste, so both ends are read.
END_CHARACTERS = 24_000
_LINE_CHARACTERS = 400
_REQUEST_CHARACTERS = 1200
_ERROR_CHARACTERS = 600
_REST_CHARACTERS = 2400
_REQUEST_LINES = 4

_ERROR = (
    r"error|exception|fail|fatal|panic|denied|refused|timed? ?out|cannot|can't|could not|unable"
    r"|not found|no such|invalid|unexpected|warn|abort|killed|错误|失败|异常|超时"
)
_CODE = (
    r"""^\s|^[#/*+\-<>@$\[{}\d]|[{};]$|[=(]\S*[)'"]| = |=>|::|\w\(|^\S+:\d|^[A-Z]{4,}\b"""
    r'|^File "|^Traceback \('
)


@dataclass(frozen=True)
class QueryParts:
    """A prompt, split into the request, the pasted error lines, and the other pasted lines."""

    request: str
    errors: str = ""
    rest: str = ""

    @property
    def text(self) -> str:
        """The parts joined, most informative first, for a consumer that truncates."""
        return "\n".join(filter(None, (self.request, self.errors, self.rest)))


def extract_query(prompt: str, *, is_pasted: bool = False) -> QueryParts:
    """Split a prompt into parts of bounded size. `is_pasted` says that none of it is a request."""
    if len(prompt) > 2 * END_CHARACTERS:
        prompt = f"{prompt[:END_CHARACTERS]}\n{prompt[-END_CHARACTERS:]}"
    prompt = prompt.strip()
    if len(prompt) <= SHORT_CHARACTERS and not is_pasted:
        return QueryParts(prompt)
    lines = [line.rstrip() for line in prompt.splitlines() if line.strip()]
    opening = [] if is_pasted else _leading_prose(lines)
    closing = [] if is_pasted else _leading_prose(lines[len(opening) :][::-1])[::-1]
    middle = lines[len(opening) : len(lines) - len(closing)]
    if middle and not closing and len(middle[-1]) > _LINE_CHARACTERS:
        # A question can follow what was pasted on the same line.
        middle.append(middle[-1][_LINE_CHARACTERS:][-_LINE_CHARACTERS:])
    # Deduplicate lines that differ only in their numbers, as a program's log lines do.
    pasted = {
        re.sub(r"\d+", "", line[:_LINE_CHARACTERS]): line[:_LINE_CHARACTERS].strip()
        for line in middle
    }
    errors = dict.fromkeys(line for line in pasted.values() if re.search(_ERROR, line.lower()))
    rest = (line for line in pasted.values() if line not in errors)
    return QueryParts(
        _truncate_middle("\n".join([*opening, *closing]), _REQUEST_CHARACTERS),
        # A Python trace names its cause last, and a compiler first.
        _truncate_middle("\n".join(errors), _ERROR_CHARACTERS),
        "\n".join(rest)[:_REST_CHARACTERS],
    )


def _truncate_middle(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit * 2 // 3]}\n{text[-limit // 3 :]}"


def _leading_prose(lines: list[str]) -> list[str]:
    """Return the leading lines that a person wrote. Only the very first may be a word or two."""
    found: list[str] = []
    for line in lines[:_REQUEST_LINES]:
        start = line[:_LINE_CHARACTERS]
        words = len(re.findall(r"(?<!\S)[A-Za-z']+[,.?!:]?(?!\S)|[\u4e00-\u9fff]{2}", start))
        is_sentence = words >= 6 and words >= 0.6 * len(start.split()) and not line[0].isspace()
        if not (is_sentence or (not found and words and not re.search(_CODE, start))):
            break
        found.append(line)
    return found
