"""The messages that memory adds to a conversation."""

from dataclasses import dataclass

from afterword.agent.answers import outcome_text
from afterword.errors import InvalidInput, Refused
from afterword.library import Library
from afterword.records import Context, Outcome
from afterword.text.display import counted
from afterword.upkeep.status import model_status

NEARLY_EMPTY = 3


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
    return Notice.of(f"Memory: {result}", context.text, greeting)


def hold_fact(library: Library, fact: str) -> tuple[Notice, Outcome | None]:
    """Hold what followed `remember:`, and tell the assistant what to do with it."""
    try:
        outcome = library.hold(fact)
    except (InvalidInput, Refused) as error:
        return Notice.of("Save: not stored", f"{error} Tell the person; do not save it."), None
    summary = "Save: needs review" if outcome.status == "held" else "Save: already stored"
    return Notice.of(summary, outcome_text(library, outcome)), outcome


def greeting(library: Library) -> str:
    """What is worth knowing at the start of a session, if anything."""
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
    if model.state == "not installed":
        lines.append(f"The model is missing. {model.detail}")
    if waiting:
        proposals = counted(waiting, "proposal is", "proposals are")
        lines.append(f"{proposals} waiting for the person: `afterword review`.")
    return "\n".join(lines)
