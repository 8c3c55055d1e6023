"""Reads the `Used:` lines in which a model says which memories it relied on."""

import re

DEFAULT_LABEL = "ref"
_MOST_CLAIMS = 100

# Models dress the line in Markdown, copy the id's brackets, and leave out the label.
_CLAIM = (
    r"(?i)[\s>*_`+-]{0,12}Used[*_`]{0,3} ?[:：][\s*_`\[<]{0,8}(?P<id>[0-9a-f]{8,32})(?![0-9a-z-])"
    r"(?:[\s*_`\]>]{0,8}[\[(](?P<label>basis|ref|history)[\])])?"
)


def is_claim(line: str) -> bool:
    return re.match(_CLAIM, line) is not None


def read_claims(reply: str) -> dict[str, str]:
    """The label of each id, or start of one, that the reply claims. Code blocks are quotations."""
    claims: dict[str, str] = {}
    is_code = False
    for line in reply.splitlines():
        if line.lstrip().startswith(("```", "~~~")) and line.count("```") < 2:
            is_code = not is_code
        elif not is_code and len(claims) < _MOST_CLAIMS and (match := re.match(_CLAIM, line)):
            claims[match["id"].lower()] = (match["label"] or DEFAULT_LABEL).lower()
    return claims
