"""Splits a Markdown message into the speaker's own paragraphs and their sentences."""

from dataclasses import dataclass, field

from afterword.text.findings.patterns import pattern


@dataclass
class Paragraph:
    text: str
    is_item: bool = False
    items: list[str] = field(default_factory=list)
    """The list that this paragraph introduces, as written."""
    commands: str = ""
    """The shell block that this paragraph introduces."""


def paragraphs(message: str) -> list[Paragraph]:
    """Each line of prose. Code, quotations, tables and pasted output are left out."""
    found: list[Paragraph] = []
    lead: Paragraph | None = None
    fence = ""
    block: list[str] = []
    is_pasted = False
    for raw in message.splitlines():
        line = raw.strip()
        if fence:
            block.append(line)
            if line.startswith(fence) and not line.strip(fence[0]):
                if lead and pattern("shell_fence").fullmatch(block[0]):
                    lead.commands = "\n".join(block)
                    if lead.items:
                        lead.items += block
                fence = ""
        elif not line:
            # A paste may begin after a blank line, and ends at the next one.
            is_pasted = is_pasted and not block
        elif opening := pattern("fence").match(line):
            fence, block, is_pasted = opening[0], [line], False
        elif is_pasted:
            block = [line]
        elif marker := pattern("list_marker").match(line):
            if lead:
                lead.items.append(line)
            found.append(Paragraph(line[marker.end() :], is_item=True))
        elif raw.startswith(("    ", "\t")) or pattern("not_prose").match(line):
            lead = None
        else:
            found.append(Paragraph(line))
            lead = found[-1] if line.endswith((":", "：", "**")) or line[0] == "#" else None
            if lead and pattern("introduces_paste").search(line[-60:].lower()):
                is_pasted, block = True, []
    return found


def sentences(paragraph: str) -> list[str]:
    """Pieces that keep their trailing space, so that neighbours join as they were written."""
    ends = [match.end() for match in pattern("sentence_end").finditer(paragraph)]
    spans = zip([0, *ends], [*ends, len(paragraph)], strict=True)
    return [paragraph[start:end] for start, end in spans if start < end]
