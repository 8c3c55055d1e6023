"""Matches a session log's messages to stored ones, to find which are new, known or misparsed."""

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from afterword.history import logs
from afterword.history.corrections import Corrections
from afterword.history.logs.message_keys import is_plan_key, is_subkey
from afterword.history.metadata import MetadataBuilder
from afterword.history.turn import LoggedTurn
from afterword.host_specs.registry import HOOK_ADAPTERS
from afterword.records import Message, MessageMetadata, State
from afterword.store.history.messages import StoredMessage, truncate_message
from afterword.store.tables import Tables
from afterword.text.escaping import replace_invalid_characters
from afterword.text.private_words import without_private_words
from afterword.text.prompt_directives import without_private_parts

_REMOVED = (State.FORGOTTEN, State.PURGED)


def identity_of(host: str, logged: logs.LoggedMessage, key: str | None = None) -> tuple[str, ...]:
    """Return the fields hashed into a message's id: the same live, in the log and in any fork."""
    return "said", host, key or logged.key, logged.role, logged.text


def provisional_key(first: logs.LoggedMessage) -> str:
    """Return a provisional key for a reply that a hook received before the host logged it.

    `first` is the first message of the reply's turn.
    """
    return f"{first.key}>reply"


class MessageMatch(NamedTuple):
    """A logged message, and its stored counterpart if it has one."""

    logged: logs.LoggedMessage
    id: str
    """The stored message's id, or else the id that it will get."""
    stored: StoredMessage | None
    blocked_by: State | None = None
    """For a new message: FORGOTTEN or PURGED if the person removed its earlier form or turn."""
    is_repeat: bool = False
    """Whether it is a plan that is stored with another session, which proposed it."""


@dataclass
class MessageMatcher:
    """Matches within one transaction, and collects in `corrections` what to supersede or purge."""

    tables: Tables
    header: logs.SessionHeader
    project: str | None
    builder: MetadataBuilder
    corrections: Corrections = field(default_factory=Corrections)
    has_private_parts: bool = False

    def match(self, turns: Sequence[LoggedTurn]) -> Iterator[list[MessageMatch]]:
        """Yield, for each turn, a match for each of its messages."""
        provisional = map(_provisional_keys, turns)
        ids = [
            [self._ids(logged, keys) for logged in turn.messages]
            for turn, keys in zip(turns, provisional, strict=True)
        ]
        stored = self.tables.messages.stored(
            x for turn_ids in ids for candidate_ids in turn_ids for x in candidate_ids
        )
        for turn, turn_ids in zip(turns, ids, strict=True):
            matches = []
            for logged, candidate_ids in zip(turn.messages, turn_ids, strict=True):
                message_id = next((x for x in candidate_ids if x in stored), candidate_ids[0])
                matches.append(MessageMatch(logged, message_id, stored.get(message_id)))
            yield self._reconcile(turn, self._flag_repeats(matches))

    def purge_private_words(self, matches: Iterable[MessageMatch], private_words: Set[str]) -> None:
        """Add to `corrections` the stored messages that still contain private words."""
        for match in matches if private_words else ():
            if match.stored and (message := self.tables.messages.get(match.id)):
                actions = message.metadata.actions if message.metadata else ()
                texts = [message.text, *(x for each in actions for x in (each.text, each.error))]
                if any(without_private_words(x, private_words) != x for x in texts):
                    self.corrections.private.add(match.id)

    def _flag_repeats(self, matches: list[MessageMatch]) -> list[MessageMatch]:
        # A fork's whole turn is stored with its parent.
        own_sessions = {
            x.stored.session for x in matches if x.stored and not is_plan_key(x.logged.key)
        }
        own_sessions.add(replace_invalid_characters(self.header.session))
        return [
            x._replace(is_repeat=True) if x.stored and x.stored.session not in own_sessions else x
            for x in matches
        ]

    def _ids(self, logged: logs.LoggedMessage, provisional_keys: Sequence[str]) -> list[str]:
        """Return the message's id, then the provisional ids that a hook may have used for it."""
        may_be_provisional = logged.role == "assistant" and self.header.host in HOOK_ADAPTERS
        keys = [logged.key, *provisional_keys] if may_be_provisional else [logged.key]
        return [
            self.tables.identity.digest(*identity_of(self.header.host, logged, x)) for x in keys
        ]

    def _reconcile(self, turn: LoggedTurn, matches: list[MessageMatch]) -> list[MessageMatch]:
        """Collect the turn's corrections, and block new messages whose old form was removed."""
        removed: dict[datetime, State] = {}
        states = [x.stored.state for x in matches if x.stored and not x.is_repeat]
        for logged in turn.misparsed:
            has_private_part = (
                logged.role == "user" and without_private_parts(logged.text) != logged.text
            )
            self.has_private_parts |= has_private_part
            message_id, state = self._find(logged, _provisional_keys(turn))
            if message_id is None or state is None:
                continue
            if state is not State.PURGED and (turn.is_private or has_private_part):
                self.corrections.private.add(message_id)
            elif state is State.LIVE:
                self.corrections.misparsed.add(message_id)
            if state in _REMOVED:
                removed[logged.time] = state
            states.append(state)
        for match in matches:
            is_purged = removed.get(match.logged.time) is State.PURGED
            # The session that proposed a purged plan has just brought it back.
            if is_purged if match.is_repeat else turn.is_private:
                self._queue_purge(match)
            if not (match.stored or is_subkey(match.logged.key) or match.logged.time in removed):
                states.append(State.LIVE)
        return [
            match._replace(
                blocked_by=removed.get(match.logged.time) or self._inherited_removal(match, states)
            )
            if match.stored is None
            else match
            for match in matches
        ]

    def _inherited_removal(self, match: MessageMatch, states: Sequence[State]) -> State | None:
        """Return the removed state that a message skipped by format 1 inherits, if any.

        Such a message is not added to a turn or session that has since been forgotten or purged.
        """
        if not is_subkey(match.logged.key):
            return None
        if not states:
            states = self.tables.sessions.states(
                self.project, replace_invalid_characters(self.header.session)
            )
        return states[0] if states and all(each in _REMOVED for each in states) else None

    def _queue_purge(self, match: MessageMatch) -> None:
        found = (match.id, match.stored.state) if match.stored else self._find(match.logged, ())
        if found[0] and found[1] is not State.PURGED:
            self.corrections.private.add(found[0])

    def _find(
        self, logged: logs.LoggedMessage, provisional_keys: Sequence[str]
    ) -> tuple[str | None, State | None]:
        """Return the stored message's id and state, by id or else as an imported duplicate."""
        for message_id, stored in self.tables.messages.stored(
            self._ids(logged, provisional_keys)
        ).items():
            return message_id, stored.state
        session = replace_invalid_characters(self.header.session)
        if self.project is None or not self.tables.sessions.number(self.project, session):
            return None, None
        text = truncate_message(self.builder.clean(logged.text))
        message = as_message(logged, self.header, self.project, text)
        return self.tables.sessions.find_duplicate(message)


def as_message(
    logged: logs.LoggedMessage,
    header: logs.SessionHeader,
    project: str,
    text: str,
    message_id: str = "",
    metadata: MessageMetadata | None = None,
) -> Message:
    return Message(
        id=message_id,
        project=project,
        session=replace_invalid_characters(header.session),
        host=header.host,
        role=logged.role,
        text=text,
        time=logged.time,
        metadata=metadata,
    )


def _provisional_keys(turn: LoggedTurn) -> list[str]:
    """Return the provisional reply keys of a turn. In format 1 its first message could differ."""
    plain = next((x for x in turn.messages if not is_subkey(x.key)), None)
    firsts = filter(None, [*turn.messages[:1], *turn.misparsed[:1], plain])
    return list(dict.fromkeys(map(provisional_key, firsts)))
