"""The slash commands /remember and /memory. The person types them, so they run as the person."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from afterword.agent import shown_revisions, slash_answers
from afterword.agent.slash_answers import MAX_LISTED, listing
from afterword.api.library import Library
from afterword.errors import InvalidInput, NotFound, Outdated
from afterword.maintenance.queue_when_busy import save_or_queue
from afterword.records import Memory, Record, Trust
from afterword.text.escaping import quoted
from afterword.text.plurals import counted
from afterword.text.prompt_directives import parse_prompt

_MEMORY_HINT = "[words | list | review | keep, correct or remove ID | undo | help]"
_HELP = """\
/remember FACT: save a fact
/memory WORDS: search
/memory list: your newest memories
/memory review: the unreviewed ones
/memory show ID: one in full, and where it came from
/memory keep ID: say that it is right
/memory correct ID TEXT: replace its text
/memory remove ID: stop recalling it
/memory restore ID: bring it back
/memory undo: take back the latest change"""
_MAX_HITS = 10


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


def _remember(library: Library, words: str) -> str:
    outcome = save_or_queue(library.workspace, _without_markers(words), library.remember)
    if isinstance(outcome, str):
        return f"Not saved yet. {outcome}"
    shown_revisions.record_own_revisions(library, [outcome.record])
    return slash_answers.outcome(library, outcome)


def _without_markers(words: str) -> str:
    """Return the fact as `remember:` would store it."""
    return parse_prompt(f"remember: {words}").fact or ""


def _memory(library: Library, words: str) -> str:
    first, *rest = words.split(maxsplit=1) or ["status"]
    verb = first.lower()
    if verb in _VIEWS and not rest:
        return _VIEWS[verb](library)
    if verb in _ACTIONS or verb in ("show", "correct"):
        return _act(library, verb, "".join(rest))
    query = words.removeprefix("search ")
    return "\n".join(_search(library, query, f"Found for {quoted(query)}:"))


def _act(library: Library, verb: str, words: str) -> str:
    """Act on the record that `words` begin with the id of. Other words only list what they find."""
    usage = f"/memory {verb} ID" + " TEXT" * (verb == "correct")
    if not words:
        raise InvalidInput(f"Say which memory: {usage}. /memory list shows the ids.")
    id, *text = words.split(maxsplit=1)
    record = _find(library, id.strip("[]"))
    if record is None:
        found = _search(library, words, f"Choose one of these, and type {usage}:")
        return "\n".join(["Nothing was changed.", *found])
    if bool(text) != (verb == "correct"):
        raise InvalidInput(f"Nothing was changed. Type {usage}.")
    if verb == "show":
        return _show(library, record.id)
    if (shown := shown_revisions.for_verdict(library, record)) is not None:
        with suppress(Outdated):
            with library.as_shown(shown):
                answer = (
                    _correct(library, record, *text) if text else _ACTIONS[verb](library, record)
                )
            shown_revisions.record_own_revisions(library, [library.show(record.id).record])
            return answer
    changed = "Nothing was done, because it has changed. To decide on this, repeat the command:"
    return f"{changed}\n{_show(library, record.id)}"


def _find(library: Library, id: str) -> Record | None:
    """Return the record with this id, or None if it is an ordinary word."""
    try:
        with library.workspace.read() as txn:
            return txn.find_any(id)
    except (NotFound, InvalidInput):
        if id.isalpha() or id.strip("0123456789abcdef"):
            return None
        raise


def _search(library: Library, query: str, heading: str) -> list[str]:
    hits = library.recall(query, limit=_MAX_HITS)
    shown_revisions.record_own_revisions(library, hits)
    if not hits:
        return [
            f"Nothing was found for {quoted(query)}. /memory help lists the commands.",
            *hits.faults,
        ]
    return [heading, *map(slash_answers.line, hits), *hits.faults]


def _show(library: Library, record_id: str) -> str:
    detail = library.show(record_id)
    text, record = slash_answers.detail(library, detail), detail.record
    if isinstance(record, Memory) and record.trust is Trust.PENDING:
        shown_revisions.record_shown(library, {record.id: library.shown_with(record)})
        return f"{text}\n{_effect(library, record)}"
    shown_revisions.record_own_revisions(library, [record])
    return text


def _status(library: Library) -> str:
    status = library.status()
    summary = status.fault or (
        f"{counted(status.memories, 'memory', 'memories')}, "
        f"{len(_unreviewed(library)):,} unreviewed, {counted(status.messages, 'saved message')}."
    )
    return "\n".join(
        [
            f"Memory is {status.mode} in {status.project}. {summary}",
            status.model.detail,
            *([] if library.caller.is_agent else library.portable.take_notices()),
            "/memory help lists the commands.",
        ]
    )


def _list(library: Library) -> str:
    memories, total = library.newest_memories(MAX_LISTED)
    if not memories:
        return "There are no memories yet. Save one with /remember FACT."
    shown_revisions.record_own_revisions(library, memories)
    heading = f"{counted(total, 'memory', 'memories')}, newest first:"
    return "\n".join([listing(library, heading, memories[::-1]), *slash_answers.more(total)])


def _undo(library: Library) -> str:
    undone = library.undo_with_side_effects()
    shown_revisions.record_own_revisions(library, undone.records[:MAX_LISTED])
    stays = [f"This stays: {each}" for each in undone.side_effects[:MAX_LISTED]]
    more = [f"So do {n:,} more."] if (n := len(undone.side_effects) - len(stays)) else []
    return "\n".join([listing(library, "Undone:", undone.records), *stays, *more])


def _unreviewed(library: Library) -> list[Memory]:
    notes = (each for each in reversed(library.memories()) if each.trust is Trust.AGENT)
    return [*library.pending(), *notes]


def _review(library: Library) -> str:
    if not (unreviewed := _unreviewed(library)):
        return "Nothing is unreviewed."
    actions = "/memory keep ID, /memory correct ID TEXT or /memory remove ID"
    lines, listed = [f"{len(unreviewed):,} unreviewed. Use {actions}."], unreviewed[:MAX_LISTED]
    shown_revisions.record_shown(library, {x.id: library.shown_with(x) for x in listed})
    for memory, hit in zip(listed, library.describe(listed), strict=True):
        lines.append(slash_answers.line(hit, is_whole=True))
        if memory.trust is Trust.PENDING:
            lines.append(f"  {_effect(library, memory)}")
    return "\n".join([*lines, *slash_answers.more(len(unreviewed))])


def _effect(library: Library, pending: Memory) -> str:
    lead = "An agent asks to remove it. If you do" if _asks_removal(pending) else "If you keep it"
    return f"{lead}: {library.effect_of(pending)}"


def _asks_removal(record: Record) -> bool:
    return isinstance(record, Memory) and record.asks_removal


def _is_unreviewed(record: Record) -> bool:
    return isinstance(record, Memory) and record.trust in (Trust.AGENT, Trust.PENDING)


def _keep(library: Library, record: Record) -> str:
    # Keep and remove are about the memory, also where it is its removal that was proposed.
    if _asks_removal(record):
        library.reject(record.id)
        return "Kept. The request to remove it is declined."
    return listing(library, "Kept:", [library.approve(record.id)])


def _remove(library: Library, record: Record) -> str:
    if _asks_removal(record):
        return listing(library, "Removed:", [library.approve(record.id)])
    if _is_unreviewed(record):
        return listing(library, "Removed:", [library.reject(record.id)])
    return _ACTIONS["forget"](library, record)


def _correct(library: Library, record: Record, words: str) -> str:
    text = _without_markers(words)
    if _asks_removal(record):
        raise InvalidInput("That is a request to remove a memory. Keep it first, then correct it.")
    if isinstance(record, Memory) and not _is_unreviewed(record):
        return slash_answers.outcome(library, library.update(record.id, text=text))
    return listing(library, "Corrected:", [library.approve(record.id, text=text)])


_VIEWS: dict[str, Callable[[Library], str]] = {
    **dict.fromkeys(("help", "--help", "-h", "?"), lambda _: _HELP),
    "status": _status,
    "list": _list,
    "review": _review,
    "undo": _undo,
}
_ACTIONS: dict[str, Callable[[Library, Record], str]] = {
    "keep": _keep,
    "remove": _remove,
    "approve": lambda library, x: listing(library, "Approved:", [library.approve(x.id)]),
    "reject": lambda library, x: listing(library, "Rejected:", [library.reject(x.id)]),
    "forget": lambda library, x: slash_answers.outcome(library, library.forget(x.id)),
    "restore": lambda library, x: slash_answers.outcome(library, library.restore(x.id)),
}

COMMANDS = (
    SlashCommand("remember", "Save a fact for later conversations", "the fact", _remember),
    SlashCommand(
        "memory", "Search memories, or keep, correct or remove one", _MEMORY_HINT, _memory
    ),
)
