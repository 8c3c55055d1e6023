"""Parses citations: the `Used:` lines in which a model says which memories it relied on."""

import re

DEFAULT_LABEL = "ref"
_MAX_CITATIONS = 100

# Models wrap the line in Markdown, copy the id's brackets, and leave out the label.
_CITATION = (
    r"(?i)[\s>*_`+-]{0,12}Used[*_`]{0,3} ?[:：][\s*_`\[<]{0,8}(?P<id>[0-9a-f]{8,32})(?![0-9a-z-])"
    r"(?:[\s*_`\]>]{0,8}[\[(](?P<label>basis|ref|history)[\])])?"
)


def is_citation(line: str) -> bool:
    return re.match(_CITATION, line) is not None


def parse_citations(reply: str) -> dict[str, str]:
    """Return the label of each id, or id prefix, that the reply cites outside code blocks."""
    citations: dict[str, str] = {}
    is_code = False
    for line in reply.splitlines():
        if line.lstrip().startswith(("```", "~~~")) and line.count("```") < 2:
            is_code = not is_code
        elif (
            not is_code and len(citations) < _MAX_CITATIONS and (match := re.match(_CITATION, line))
        ):
            citations[match["id"].lower()] = (match["label"] or DEFAULT_LABEL).lower()
    return citations
