"""Notices: the messages that Afterword injects into a conversation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from afterword.api.reader import Reader
from afterword.errors import InvalidInput, Refused
from afterword.recall.token_budget import Limit, fit
from afterword.records import Context, Hit
from afterword.text.display import counted

if TYPE_CHECKING:
    from afterword.api.library import Library

NEARLY_EMPTY = 3


@dataclass(frozen=True)
class Notice:
    """An injected message: `text` for the model, and a one-line `summary` for display."""

    summary: str
    text: str

    @classmethod
    def of(cls, summary: str, *body: str) -> "Notice":
        """Build a notice whose text begins with the summary, since a model sees only the text."""
        return cls(summary, "\n".join([summary, *filter(None, body)]))


def recall_notice(context: Context, greeting: str) -> Notice:
    result = f"{len(context.hits)} found" if context.hits else context.status
    return Notice.of(f"Memory: {result}", failure_line(context), context.text, greeting)


def start_notice(context: Context) -> Notice:
    if "brief" in context.sections.values():
        return Notice.of("Memory: where this project was left", context.text)
    return recall_notice(context, "")


def failure_line(context: Context) -> str:
    """Return the first sentence of the first search failure. The remedy is only for the person."""
    return context.faults[0].partition(". ")[0] + "." if context.faults else ""


def hold_fact(library: "Library", fact: str, limit: Limit) -> tuple[Notice, list[Hit]]:
    """Hold what followed `remember:`, and tell the assistant what to do with it.

    Also returns the hits that the notice shows, which are none if nothing was stored.
    """
    from afterword.agent.tools.render import format_outcome
    from afterword.maintenance.queued_saves import save_or_queue

    try:
        outcome = save_or_queue(library.workspace, fact, library.hold)
    except (InvalidInput, Refused) as error:
        return Notice.of("Save: not stored", f"{error} Tell the person; do not save it."), []
    if isinstance(outcome, str):
        return Notice.of("Save: queued", f"{outcome} Do not save it again."), []
    summary = "Save: needs review" if outcome.status == "held" else "Save: already stored"
    hit, *similar = fit([*library.describe([outcome.record]), *outcome.similar], limit)
    return Notice.of(summary, format_outcome(outcome, hit, similar)), [hit, *similar]


def greeting(library: Reader) -> str:
    """Return the session-start warnings, if any: no library, a nearly empty one, or no model."""
    from afterword.api.status import model_status

    workspace = library.workspace
    with workspace.read_unchecked() as txn:
        tables = txn.tables
        size = tables.memories.count_recallable(txn.view)
        has_history = tables.messages.count(txn.view) > 0
    lines = []
    if not workspace.runtime.database.exists():
        lines.append("There is no library yet. The first save, or `afterword setup`, creates it.")
    elif size < NEARLY_EMPTY and not has_history:
        lines.append(f"The library is nearly empty here ({counted(size, 'memory', 'memories')}).")
    model = model_status(workspace.runtime)
    if model.installable:
        lines.append(f"The model is missing, so recall is by keyword only. {model.remedy}")
    return "\n".join(lines)


def join_notices(notices: Sequence[Notice]) -> str:
    return "\n\n".join(notice.text for notice in notices)
