"""Slash commands. A person types them, so they act as that person."""

from collections.abc import Callable
from dataclasses import dataclass

from afterword.agent import answers
from afterword.errors import InvalidInput
from afterword.library import Library
from afterword.recall.render import CLOSING, OPENING, hit_line
from afterword.records import Record
from afterword.text.display import counted
from afterword.upkeep.queued_saves import save_or_queue

_MEMORY_USAGE = "[words | list | review | undo | show, approve, reject, forget or restore ID]"
_REVIEW_LINES = 20


@dataclass(frozen=True)
class Command:
    name: str
    description: str
    hint: str
    handler: Callable[[Library, str], str]

    def run(self, library: Library, words: str) -> str:
        # The frame is for models.
        lines = self.handler(library, words.strip()).replace(f"{OPENING}\n", "").split("\n")
        return "\n".join(line for line in lines if line != CLOSING)


def find_command(name: str) -> Command:
    for command in COMMANDS:
        if command.name == name:
            return command
    raise InvalidInput(f"There is no command /{name[:60]}.")


def _remember(library: Library, fact: str) -> str:
    outcome = save_or_queue(library.workspace, fact, library.remember)
    return outcome if isinstance(outcome, str) else answers.outcome_text(library, outcome)


def _memory(library: Library, words: str) -> str:
    match words.split():
        case [] | ["status"]:
            return _status(library)
        case ["list"]:
            return answers.tree_text(library, None)
        case ["review"]:
            return _review(library)
        case ["undo"]:
            return _undo(library)
        case ["show", record_id]:
            return answers.detail_text(library, library.show(record_id))
        case ["approve", record_id]:
            return _titles(library, "Approved:", library.approve(record_id))
        case ["reject", record_id]:
            return _titles(library, "Rejected:", library.reject(record_id))
        case ["forget", record_id]:
            return answers.outcome_text(library, library.forget(record_id))
        case ["restore", record_id]:
            return answers.outcome_text(library, library.restore(record_id))
    return answers.search_text(library.recall(words.removeprefix("search "), limit=10))


def _status(library: Library) -> str:
    status = library.status()
    holds = (
        f"{counted(status.memories, 'memory', 'memories')}, {status.pending:,} waiting for review, "
        f"{counted(status.messages, 'history message')}."
    )
    return "\n".join(
        [
            f"Memory is {status.mode} in {status.project}. {status.fault or holds}",
            status.model.detail,
            f"/memory {_MEMORY_USAGE}",
        ]
    )


def _undo(library: Library) -> str:
    undone = library.undo()
    stays = [f"This stays: {each}" for each in undone.stays[:_REVIEW_LINES]]
    more = [f"So do {n:,} more."] if (n := len(undone.stays) - len(stays)) else []
    return "\n".join([_titles(library, "Undone:", *undone[:_REVIEW_LINES]), *stays, *more])


def _review(library: Library) -> str:
    waiting = library.pending()
    if not waiting:
        return "Nothing is waiting for review."
    lines = [f"{counted(len(waiting), 'proposal')}. Use /memory approve ID or /memory reject ID."]
    for memory in waiting[:_REVIEW_LINES]:
        lines += [*map(hit_line, library.describe([memory])), f"  {library.effect_of(memory)}"]
    return "\n".join(lines)


def _titles(library: Library, heading: str, *records: Record) -> str:
    lines = (hit_line(hit, with_text=False) for hit in library.describe(records))
    return "\n".join([heading, *lines])


COMMANDS = (
    Command("remember", "Store a fact in long-term memory", "the fact", _remember),
    Command("memory", "Search, review or change long-term memory", _MEMORY_USAGE, _memory),
)
