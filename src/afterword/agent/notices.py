"""The messages that memory adds to a conversation."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from afterword.errors import InvalidInput, Refused
from afterword.reader import Reader
from afterword.recall.render import CLOSING, OPENING
from afterword.records import Context, Outcome
from afterword.text.display import counted

if TYPE_CHECKING:
    from afterword.library import Library

NEARLY_EMPTY = 3

_HIT_LINE = r'\[(?P<id>\w+)\] [^"]*(?=:? ")'
_SHORT_LINE = 300


@dataclass(frozen=True)
class Notice:
    summary: str
    text: str

    @classmethod
    def of(cls, summary: str, *body: str) -> "Notice":
        """A model sees only the text, so that begins with the summary."""
        return cls(summary, "\n".join([summary, *filter(None, body)]))


def recall_notice(context: Context, greeting: str) -> Notice:
    result = f"{len(context.hits)} found" if context.hits else context.status
    return Notice.of(f"Memory: {result}", fault_line(context), context.text, greeting)


def fault_line(context: Context) -> str:
    """What could not be searched, without the remedy, which is for the person."""
    return context.faults[0].partition(". ")[0] + "." if context.faults else ""


def hold_fact(library: "Library", fact: str) -> tuple[Notice, Outcome | None]:
    """Hold what followed `remember:`, and tell the assistant what to do with it."""
    from afterword.agent.answers import outcome_text

    try:
        outcome = library.hold(fact)
    except (InvalidInput, Refused) as error:
        return Notice.of("Save: not stored", f"{error} Tell the person; do not save it."), None
    summary = "Save: needs review" if outcome.status == "held" else "Save: already stored"
    return Notice.of(summary, outcome_text(library, outcome)), outcome


def greeting(library: Reader) -> str:
    """What is worth knowing at the start of a session, if anything."""
    from afterword.upkeep.status import model_status

    workspace = library.workspace
    with workspace.inspecting() as access:
        tables = access.tables
        size = tables.memories.count_recallable(access.view)
        has_history = tables.messages.count(access.view) > 0
        waiting = tables.memories.count_awaiting_review(access.view)
    lines = []
    if not workspace.runtime.database.exists():
        lines.append("There is no library yet. The first save, or `afterword setup`, creates it.")
    elif size < NEARLY_EMPTY and not has_history:
        lines.append(f"The library is nearly empty here ({counted(size, 'memory', 'memories')}).")
    model = model_status(workspace.runtime)
    if model.installable:
        lines.append(f"The model is missing, so recall is by keyword only. {model.remedy}")
    if waiting:
        proposals = counted(waiting, "proposal is", "proposals are")
        lines.append(f"{proposals} waiting for the person: `afterword review`.")
    return "\n".join(lines)


def within(notices: Sequence[Notice], fits: Callable[[str], bool]) -> tuple[list[Notice], set[str]]:
    """The notices made small enough for a host, and the short ids of the hits that were dropped.

    The longest hits lose their text, and then the earliest go. Frames always stay whole.
    """
    parts = [notice.text.split("\n") for notice in notices]
    hits = [
        (lines, at, match)
        for lines in parts
        for at, line in enumerate(lines)
        if (match := re.match(_HIT_LINE, line))
    ]

    def texts() -> list[str]:
        whole = ("\n".join(filter(None, lines)) for lines in parts)
        return [text.replace(f"\n{OPENING}\n{CLOSING}", "") for text in whole]

    dropped: set[str] = set()
    if fits(joined(notices)):
        return list(notices), dropped
    for lines, at, match in sorted(hits, key=lambda hit: -len(hit[2].string)):
        if len(lines[at].encode()) > _SHORT_LINE and not fits("\n\n".join(texts())):
            lines[at] = f"{match[0].rstrip(':')}: (too long for here; memory_show has it)"
    # The earliest are pinned memories and rules, which come again with the next prompt.
    for lines, at, match in hits:
        if fits("\n\n".join(texts())):
            break
        lines[at] = ""
        dropped.add(match["id"])
    return [replace(x, text=text) for x, text in zip(notices, texts(), strict=True)], dropped


def joined(notices: Sequence[Notice]) -> str:
    return "\n\n".join(notice.text for notice in notices)
