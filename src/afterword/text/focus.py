"""Finds the informative parts of a long prompt: the request, and the errors in what was pasted."""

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
_CODE = r"""^\s|^[#/*+\-<>@$\[{}\d]|[{};]$|[=(]\S*[)'"]| = |=>|::|\w\(|^\S+:\d|^[A-Z]{4,}\b"""


@dataclass(frozen=True)
class Focus:
    request: str
    errors: str = ""
    rest: str = ""

    @property
    def text(self) -> str:
        """The parts in the order in which they deserve a bounded reader's attention."""
        return "\n".join(filter(None, (self.request, self.errors, self.rest)))


def focus(prompt: str) -> Focus:
    if len(prompt) > 2 * END_CHARACTERS:
        prompt = f"{prompt[:END_CHARACTERS]}\n{prompt[-END_CHARACTERS:]}"
    prompt = prompt.strip()
    if len(prompt) <= SHORT_CHARACTERS:
        return Focus(prompt)
    lines = [line.rstrip() for line in prompt.splitlines() if line.strip()]
    opening = _prose(lines)
    closing = _prose(lines[len(opening) :][::-1])[::-1]
    request = "\n".join([*opening, *closing])
    if len(request) > _REQUEST_CHARACTERS:
        request = (
            f"{request[: _REQUEST_CHARACTERS * 2 // 3]}\n{request[-_REQUEST_CHARACTERS // 3 :]}"
        )
    # A log repeats itself with other numbers.
    pasted = {
        re.sub(r"\d+", "", line[:_LINE_CHARACTERS]): line[:_LINE_CHARACTERS].strip()
        for line in lines[len(opening) : len(lines) - len(closing)]
    }
    errors = dict.fromkeys(line for line in pasted.values() if re.search(_ERROR, line.lower()))
    rest = (line for line in pasted.values() if line not in errors)
    return Focus(request, "\n".join(errors)[:_ERROR_CHARACTERS], "\n".join(rest)[:_REST_CHARACTERS])


def _prose(lines: list[str]) -> list[str]:
    """The lines at the start that a person wrote. Only the very first may be a word or two."""
    found: list[str] = []
    for line in lines[:_REQUEST_LINES]:
        start = line[:_LINE_CHARACTERS]
        words = len(re.findall(r"(?<!\S)[A-Za-z']+[,.?!:]?(?!\S)|[\u4e00-\u9fff]{2}", start))
        is_sentence = words >= 6 and words >= 0.6 * len(start.split()) and not line[0].isspace()
        if not (is_sentence or (not found and words and not re.search(_CODE, start))):
            break
        found.append(line)
    return found
