"""Keeps what the person marked as private out of what an agent saves.

The prompt, the MCP server and the agent's shell are different processes, so the marks are in the
library.
"""

import os
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace

from afterword.errors import Refused
from afterword.memory.read_transaction import ReadTransaction
from afterword.records import Caller, Memory
from afterword.store.tables import Tables

Words = dict[str, float]
"""The hash of each private word, and since when it is private."""

_MARK, _WORDS = "private mark of ", "private words of "
# A host that is interrupted and closed never says that its turn has ended.
_LONGEST_TURN_SECONDS = 6 * 3600


@dataclass(frozen=True)
class Mark:
    """A session in which the person has used `#private` or `<private>`."""

    session: str
    host: str
    process: str | None
    project: str | None
    time: float
    is_private_turn: bool
    """Until the person's next message, since work can go on after the turn's last reply."""
    has_stopped: bool = False


def new_mark(txn: ReadTransaction, *, is_private_turn: bool) -> Mark:
    caller, project = txn.caller, txn.view.project
    assert caller.session
    return Mark(
        caller.session, caller.host, _process(caller), project, time.time(), is_private_turn
    )


def marks_after_prompt(txn: ReadTransaction) -> list[Mark]:
    """Those that change because the person has sent another message."""
    caller, process = txn.caller, _process(txn.caller)
    changed = []
    for mark in _marks(txn.tables):
        if mark.session == caller.session:
            changed.append(new_mark(txn, is_private_turn=False))
        elif process and mark.process == process:
            # The process has gone on to another session, as after /clear.
            changed.append(replace(mark, process=None, is_private_turn=False))
    return changed


def marks_after_stop(txn: ReadTransaction) -> list[Mark]:
    own = (x for x in _marks(txn.tables) if x.session == txn.caller.session)
    return [replace(x, has_stopped=True) for x in own if x.is_private_turn and not x.has_stopped]


def put(tables: Tables, mark: Mark) -> None:
    tables.session_notes.put(_MARK + mark.session, asdict(mark))
    # They last as long as their session is in use.
    if words := words_of(tables, mark.session):
        tables.session_notes.put(_WORDS + mark.session, words)


def words_of(tables: Tables, session: str) -> Words:
    return tables.session_notes.get(_WORDS + session)


def add_words(tables: Tables, session: str, words: Mapping[str, float]) -> None:
    known = words_of(tables, session) if words else {}
    if (joined := earliest(known, words)) != known:
        tables.session_notes.put(_WORDS + session, joined)


def earliest(first: Mapping[str, float], second: Mapping[str, float]) -> Words:
    return {**first, **{x: min(since, first.get(x, since)) for x, since in second.items()}}


def refuse_private(txn: ReadTransaction, before: Memory | None, after: Memory) -> None:
    """Raises Refused if an agent's revision brings words that the person keeps private."""
    if not txn.caller.is_agent or not (new := _wording(after) - _wording(before)):
        return
    for mark in _marks(txn.tables):
        if not _may_be_callers(txn, mark):
            continue
        is_sure = _is_callers(txn.caller, mark)
        if mark.is_private_turn and (is_sure or not mark.has_stopped):
            raise Refused(
                "Not stored: the person marked this turn as #private. Do not save it later. "
                "They can keep a fact themselves with `remember:`."
            )
        from afterword.text.private_words import without_private_words

        hashes = words_of(txn.tables, mark.session).keys()
        if any(without_private_words(text, hashes) != text for text in new):
            raise Refused(
                "Not stored: it has words that the person put in <private> tags. Leave them out."
            )


def _wording(memory: Memory | None) -> set[str]:
    if memory is None:
        return set()
    return {memory.text, memory.title, *memory.tags, *memory.triggers, memory.ref or ""} - {""}


def _marks(tables: Tables) -> list[Mark]:
    return [Mark(**each) for each in tables.session_notes.beginning(_MARK)]


def _is_callers(caller: Caller, mark: Mark) -> bool:
    if mark.session in (caller.session, caller.acts_for):
        return True
    return mark.process is not None and mark.process == _process(caller)


def _may_be_callers(txn: ReadTransaction, mark: Mark) -> bool:
    """A caller that cannot be told from the marked session, such as a subagent, counts as it."""
    caller = txn.caller
    if _is_callers(caller, mark):
        return True
    session = caller.acts_for or caller.session
    is_another = _process(caller) or (session and txn.tables.session_notes.get(session))
    return (
        not is_another
        and mark.host == caller.host
        and mark.project in (None, txn.view.project)
        and time.time() - mark.time < _LONGEST_TURN_SECONDS
    )


def _process(caller: Caller) -> str | None:
    """A name that one Claude Code gives its hooks, MCP servers and shells alike.

    The session's id will not do, since a server keeps the one that it was started with.
    """
    return os.environ.get("CLAUDE_CODE_MESSAGING_SOCKET") if caller.host == "claude-code" else None
