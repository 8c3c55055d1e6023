"""The slash commands /remember and /memory. The person types them, so they run as the person."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from afterword.agent import shown_revisions
from afterword.agent.tools import render
from afterword.api.library import Library
from afterword.errors import InvalidInput, Outdated
from afterword.maintenance.queue_when_busy import save_or_queue
from afterword.recall.render import hit_line
from afterword.records import Memory, Outcome, Record, Trust
from afterword.text.plurals import counted

_MEMORY_USAGE = "[words | list | review | undo | show, approve, reject, forget or restore ID]"
_REVIEW_LINES = 20
# The <afterword-memory> tags are only for models.
_UNFRAMED = "\n".join


@dataclass(frozen=True)
class SlashCommand:
    """A slash command and its handler."""

    name: str
    description: str
    hint: str
    handler: Callable[[Library, str], str]


def find_command(name: str) -> SlashCommand:
    for command in COMMANDS:
        if command.name == name:
            return command
    raise InvalidInput(f"There is no command /{name[:60]}.")


def _remember(library: Library, fact: str) -> str:
    outcome = save_or_queue(library.workspace, fact, library.remember)
    return outcome if isinstance(outcome, str) else _outcome(library, outcome)


def _memory(library: Library, words: str) -> str:
    match words.split():
        case [] | ["status"]:
            return _status(library)
        case ["list"]:
            return render.tree_result(library, None, _UNFRAMED).text
        case ["review"]:
            return _review(library)
        case ["undo"]:
            return _undo(library)
        case ["show", record_id]:
            return _show(library, record_id)
        case [verdict, record_id] if verdict in _VERDICTS:
            return _apply_verdict(library, verdict, record_id)
    hits = library.recall(words.removeprefix("search "), limit=10)
    shown_revisions.record_own_revisions(library, hits)
    return render.search_result(hits, _UNFRAMED).text


def _show(library: Library, record_id: str) -> str:
    detail = library.show(record_id)
    text, record = render.detail_result(library, detail, _UNFRAMED).text, detail.record
    if isinstance(record, Memory) and record.trust is Trust.PENDING:
        shown_revisions.record_shown(library, {record.id: library.shown_with(record)})
        return f"{text}\n{library.effect_of(record)}"
    shown_revisions.record_own_revisions(library, [record])
    return text


def _apply_verdict(library: Library, verdict: str, record_id: str) -> str:
    """Apply a verdict, or show the record again if it has changed since the person saw it."""
    with library.workspace.read() as txn:
        record = txn.find_any(record_id)
    if (shown := shown_revisions.for_verdict(library, record)) is not None:
        with suppress(Outdated):
            with library.as_shown(shown):
                answer = _VERDICTS[verdict](library, record_id)
            shown_revisions.record_own_revisions(library, [library.show(record.id).record])
            return answer
    changed_message = (
        "Nothing was done, because it has changed. To decide on this, repeat the command:"
    )
    return f"{changed_message}\n{_show(library, record_id)}"


def _status(library: Library) -> str:
    status = library.status()
    counts = (
        f"{counted(status.memories, 'memory', 'memories')}, {status.pending:,} waiting for review, "
        f"{counted(status.messages, 'history message')}."
    )
    return "\n".join(
        [
            f"Memory is {status.mode} in {status.project}. {status.fault or counts}",
            status.model.detail,
            *([] if library.caller.is_agent else library.portable.take_notices()),
            f"/memory {_MEMORY_USAGE}",
        ]
    )


def _undo(library: Library) -> str:
    undone = library.undo_with_side_effects()
    listed = undone.records[:_REVIEW_LINES]
    shown_revisions.record_own_revisions(library, listed)
    stays = [f"This stays: {each}" for each in undone.side_effects[:_REVIEW_LINES]]
    more = [f"So do {n:,} more."] if (n := len(undone.side_effects) - len(stays)) else []
    return "\n".join([_titles(library, "Undone:", *listed), *stays, *more])


def _review(library: Library) -> str:
    pending = library.pending()
    if not pending:
        return "Nothing is waiting for review."
    lines = [f"{counted(len(pending), 'proposal')}. Use /memory approve ID or /memory reject ID."]
    shown_revisions.record_shown(
        library, {x.id: library.shown_with(x) for x in pending[:_REVIEW_LINES]}
    )
    for memory in pending[:_REVIEW_LINES]:
        lines += [*map(hit_line, library.describe([memory])), f"  {library.effect_of(memory)}"]
    return "\n".join(lines)


def _outcome(library: Library, outcome: Outcome) -> str:
    return render.outcome_result(library, outcome, _UNFRAMED).text


def _titles(library: Library, heading: str, *records: Record) -> str:
    lines = (hit_line(hit, with_text=False) for hit in library.describe(records))
    return "\n".join([heading, *lines])


_VERDICTS: dict[str, Callable[[Library, str], str]] = {
    "approve": lambda library, id: _titles(library, "Approved:", library.approve(id)),
    "reject": lambda library, id: _titles(library, "Rejected:", library.reject(id)),
    "forget": lambda library, id: _outcome(library, library.forget(id)),
    "restore": lambda library, id: _outcome(library, library.restore(id)),
}

COMMANDS = (
    SlashCommand("remember", "Store a fact in long-term memory", "the fact", _remember),
    SlashCommand("memory", "Search, review or change long-term memory", _MEMORY_USAGE, _memory),
)
