"""Stops an agent from saving what the person marked as private.

The prompt hook, the MCP server and the agent's shell are different processes, so the markers are
stored in the library.
"""

import os
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace

from afterword.errors import Refused
from afterword.host_specs.registry import HOST_SPECS
from afterword.memory.read_transaction import ReadTransaction
from afterword.records import Caller, Memory
from afterword.store.tables import Tables

PrivateWords = dict[str, float]
"""Maps the hash of each private word to the time when it became private."""

_MARKER_PREFIX, _WORDS_PREFIX = "private mark of ", "private words of "
# A host that is interrupted and closed never reports the end of its turn.
_MAX_TURN_SECONDS = 6 * 3600


@dataclass(frozen=True)
class PrivacyMarker:
    """The marker of a session in which the person has used `#private` or `<private>`."""

    session: str
    host: str
    process: str | None
    project: str | None
    time: float
    is_private_turn: bool
    """True until the person's next message, since work can go on after the turn's last reply."""
    has_stopped: bool = False


def new_marker(txn: ReadTransaction, *, is_private_turn: bool) -> PrivacyMarker:
    caller, project = txn.caller, txn.view.project
    assert caller.session
    return PrivacyMarker(
        caller.session, caller.host, _process_key(caller), project, time.time(), is_private_turn
    )


def markers_after_prompt(txn: ReadTransaction) -> list[PrivacyMarker]:
    """Return the markers that change because the person has sent another message."""
    caller, process = txn.caller, _process_key(txn.caller)
    changed = []
    for marker in _markers(txn.tables):
        if marker.session == caller.session:
            changed.append(new_marker(txn, is_private_turn=False))
        elif process and marker.process == process:
            # The process has gone on to another session, as after /clear.
            changed.append(replace(marker, process=None, is_private_turn=False))
    return changed


def markers_after_stop(txn: ReadTransaction) -> list[PrivacyMarker]:
    """Return the markers that change because the agent has ended its turn."""
    own = (x for x in _markers(txn.tables) if x.session == txn.caller.session)
    return [replace(x, has_stopped=True) for x in own if x.is_private_turn and not x.has_stopped]


def save_marker(tables: Tables, marker: PrivacyMarker) -> None:
    """Store a session's marker."""
    tables.session_state.put(_MARKER_PREFIX + marker.session, asdict(marker))
    # Rewritten so that the private words do not expire while their session is in use.
    if words := words_of(tables, marker.session):
        tables.session_state.put(_WORDS_PREFIX + marker.session, words)


def words_of(tables: Tables, session: str) -> PrivateWords:
    return tables.session_state.get(_WORDS_PREFIX + session)


def add_words(tables: Tables, session: str, words: Mapping[str, float]) -> None:
    known = words_of(tables, session) if words else {}
    if (joined := merge_words(known, words)) != known:
        tables.session_state.put(_WORDS_PREFIX + session, joined)


def merge_words(first: Mapping[str, float], second: Mapping[str, float]) -> PrivateWords:
    """Merge two maps of private words, keeping the earlier time of each."""
    return {**first, **{x: min(since, first.get(x, since)) for x, since in second.items()}}


def refuse_private(txn: ReadTransaction, before: Memory | None, after: Memory) -> None:
    """Raise Refused if an agent's revision adds text in a private turn, or with private words."""
    if not txn.caller.is_agent or not (new := _texts(after) - _texts(before)):
        return
    for marker in _markers(txn.tables):
        if not _may_belong_to_caller(txn, marker):
            continue
        is_certain = _belongs_to_caller(txn.caller, marker)
        if marker.is_private_turn and (is_certain or not marker.has_stopped):
            raise Refused(
                "Not stored: the person marked this turn as #private. Do not save it later. "
                "They can keep a fact themselves with `remember:`."
            )
        from afterword.text.private_words import without_private_words

        hashes = words_of(txn.tables, marker.session).keys()
        if any(without_private_words(text, hashes) != text for text in new):
            raise Refused(
                "Not stored: it has words that the person put in <private> tags. Leave them out."
            )


def _texts(memory: Memory | None) -> set[str]:
    if memory is None:
        return set()
    return {memory.text, memory.title, *memory.tags, *memory.triggers, memory.ref or ""} - {""}


def _markers(tables: Tables) -> list[PrivacyMarker]:
    return [PrivacyMarker(**each) for each in tables.session_state.with_prefix(_MARKER_PREFIX)]


def _belongs_to_caller(caller: Caller, marker: PrivacyMarker) -> bool:
    if marker.session in (caller.session, caller.acts_for):
        return True
    return marker.process is not None and marker.process == _process_key(caller)


def _may_belong_to_caller(txn: ReadTransaction, marker: PrivacyMarker) -> bool:
    """Whether the marker may belong to the caller's session.

    A caller that cannot be told apart from that session, such as a subagent, counts as it.
    """
    caller = txn.caller
    if _belongs_to_caller(caller, marker):
        return True
    session = caller.acts_for or caller.session
    is_another = _process_key(caller) or (session and txn.tables.session_state.get(session))
    return (
        not is_another
        and marker.host == caller.host
        and marker.project in (None, txn.view.project)
        and time.time() - marker.time < _MAX_TURN_SECONDS
    )


def _process_key(caller: Caller) -> str | None:
    """Return an id that one host process shares with its hooks, MCP servers and shells.

    The session id is unsuitable, since a server keeps the one that it was started with.
    """
    spec = HOST_SPECS.get(caller.host)
    return os.environ.get(spec.process_variable) if spec and spec.process_variable else None
