"""Matches the turns of a log against the library: what is new, known, or stored wrongly."""

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from afterword.history import logs
from afterword.history.corrections import Corrections
from afterword.history.logs.message_keys import is_plan_key, is_subkey
from afterword.history.metadata import Describer
from afterword.history.turn import Exchange
from afterword.records import Message, MessageMetadata, State
from afterword.store.history.messages import Stored, within_limit
from afterword.store.tables import Tables
from afterword.text.display import well_formed
from afterword.text.private_words import without_private_words
from afterword.text.prompt_directives import without_private_parts

_REMOVED = (State.FORGOTTEN, State.PURGED)


def identity_of(host: str, said: logs.Said, key: str | None = None) -> tuple[str, ...]:
    """What makes it the same message in the live event, the log, and any copy or fork of that."""
    return "said", host, key or said.key, said.role, said.text


def early_key(first: logs.Said) -> str:
    """For a reply that a hook was given before the host had logged it, and so has no key yet."""
    return f"{first.key}>reply"


class Match(NamedTuple):
    said: logs.Said
    id: str
    """The stored message's, if there is one."""
    stored: Stored | None
    barred_by: State | None = None
    """For a new message, what the person did to the one that it corrects, or to its turn."""
    is_repeat: bool = False
    """Whether it is a plan that is stored with another session, which proposed it."""


@dataclass
class Matcher:
    """For one transaction. It notes in `corrections` what must be superseded or erased."""

    tables: Tables
    header: logs.Header
    project: str | None
    describer: Describer
    corrections: Corrections = field(default_factory=Corrections)
    has_private_parts: bool = False

    def match(self, exchanges: Sequence[Exchange]) -> Iterator[list[Match]]:
        """For each exchange, a match for each of its messages."""
        early = map(_early_keys, exchanges)
        ids = [
            [self._ids(said, keys) for said in exchange.said]
            for exchange, keys in zip(exchanges, early, strict=True)
        ]
        stored = self.tables.messages.stored(x for turn in ids for some in turn for x in some)
        for exchange, turn in zip(exchanges, ids, strict=True):
            matches = []
            for said, some in zip(exchange.said, turn, strict=True):
                message_id = next((x for x in some if x in stored), some[0])
                matches.append(Match(said, message_id, stored.get(message_id)))
            yield self._corrected(exchange, self._with_repeats(matches))

    def erase_holders(self, matches: Iterable[Match], private_words: Set[str]) -> None:
        """Of the stored messages, those that an earlier reading left with private words."""
        for match in matches if private_words else ():
            if match.stored and (message := self.tables.messages.get(match.id)):
                actions = message.metadata.actions if message.metadata else ()
                texts = [message.text, *(x for each in actions for x in (each.text, each.error))]
                if any(without_private_words(x, private_words) != x for x in texts):
                    self.corrections.private.add(match.id)

    def _with_repeats(self, matches: list[Match]) -> list[Match]:
        # A fork's whole turn is stored with its parent.
        own = {x.stored.session for x in matches if x.stored and not is_plan_key(x.said.key)}
        own.add(well_formed(self.header.session))
        return [
            x._replace(is_repeat=True) if x.stored and x.stored.session not in own else x
            for x in matches
        ]

    def _ids(self, said: logs.Said, early_keys: Sequence[str]) -> list[str]:
        """Its own id, and those under which a hook may have stored it."""
        may_be_early = said.role == "assistant" and self.header.host != "dsh"
        keys = [said.key, *early_keys] if may_be_early else [said.key]
        return [self.tables.identity.digest(*identity_of(self.header.host, said, x)) for x in keys]

    def _corrected(self, exchange: Exchange, matches: list[Match]) -> list[Match]:
        removed: dict[datetime, State] = {}
        states = [x.stored.state for x in matches if x.stored and not x.is_repeat]
        for said in exchange.misread:
            has_private_part = said.role == "user" and without_private_parts(said.text) != said.text
            self.has_private_parts |= has_private_part
            message_id, state = self._find(said, _early_keys(exchange))
            if message_id is None or state is None:
                continue
            if state is not State.PURGED and (exchange.is_private or has_private_part):
                self.corrections.private.add(message_id)
            elif state is State.LIVE:
                self.corrections.misread.add(message_id)
            if state in _REMOVED:
                removed[said.time] = state
            states.append(state)
        for match in matches:
            is_purged = removed.get(match.said.time) is State.PURGED
            # The session that proposed a purged plan has just brought it back.
            if is_purged if match.is_repeat else exchange.is_private:
                self._erase(match)
            if not (match.stored or is_subkey(match.said.key) or match.said.time in removed):
                states.append(State.LIVE)
        return [
            match._replace(barred_by=removed.get(match.said.time) or self._removed(match, states))
            if match.stored is None
            else match
            for match in matches
        ]

    def _removed(self, match: Match, states: Sequence[State]) -> State | None:
        """Words that format 1 passed over stay out of a turn or session that was removed since."""
        if not is_subkey(match.said.key):
            return None
        if not states:
            states = self.tables.sessions.states(self.project, well_formed(self.header.session))
        return states[0] if states and all(each in _REMOVED for each in states) else None

    def _erase(self, match: Match) -> None:
        found = (match.id, match.stored.state) if match.stored else self._find(match.said, ())
        if found[0] and found[1] is not State.PURGED:
            self.corrections.private.add(found[0])

    def _find(self, said: logs.Said, early_keys: Sequence[str]) -> tuple[str | None, State | None]:
        """By its id, or else as the export of another library brought it."""
        for message_id, stored in self.tables.messages.stored(self._ids(said, early_keys)).items():
            return message_id, stored.state
        session = well_formed(self.header.session)
        if self.project is None or not self.tables.sessions.number(self.project, session):
            return None, None
        text = within_limit(self.describer.clean(said.text))
        message = as_message(said, self.header, self.project, text)
        return self.tables.sessions.find_twin(message)


def as_message(
    said: logs.Said,
    header: logs.Header,
    project: str,
    text: str,
    message_id: str = "",
    metadata: MessageMetadata | None = None,
) -> Message:
    return Message(
        id=message_id,
        project=project,
        session=well_formed(header.session),
        host=header.host,
        role=said.role,
        text=text,
        time=said.time,
        metadata=metadata,
    )


def _early_keys(exchange: Exchange) -> list[str]:
    """A turn could begin with another message in format 1."""
    plain = next((x for x in exchange.said if not is_subkey(x.key)), None)
    firsts = filter(None, [*exchange.said[:1], *exchange.misread[:1], plain])
    return list(dict.fromkeys(map(early_key, firsts)))
