"""The blocklist of texts that must stay out of the library: vault values and purged texts.

A purged text is stored as a fingerprint in a revision log entry, so it syncs.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import apsw

from afterword.records import Message
from afterword.store.cache import QueryCache
from afterword.store.history.metadata import clean_metadata
from afterword.store.ids import new_id
from afterword.store.projects.table import leader_of
from afterword.store.revision_log import VAULT, ChangeStamp, RevisionLog
from afterword.store.sent_text import SentText
from afterword.store.vault import VaultEntries
from afterword.text.value_matcher import Fingerprint, ValueMatcher

BLOCK_VALUES = "screen"
BLOCK_FACTS = "screen fact"


class PurgedFact(NamedTuple):
    """A purged memory's fingerprint. It is redacted from its project's messages before `until`."""

    fingerprint: Fingerprint
    project: str | None
    until: float


@dataclass(frozen=True)
class PurgedFacts:
    """One project's purged facts."""

    facts: list[PurgedFact]
    _matchers: dict[int, ValueMatcher] = field(default_factory=dict)

    def at(self, time: float) -> ValueMatcher:
        """Return a matcher of the facts to redact from a message of that time."""
        later = [fact.fingerprint for fact in self.facts if time <= fact.until]
        if len(later) not in self._matchers:
            self._matchers[len(later)] = ValueMatcher(fingerprints=later)
        return self._matchers[len(later)]


class Blocklist:
    """Reads and extends the blocklist, and redacts text with it."""

    def __init__(
        self, connection: apsw.Connection, log: RevisionLog, vault: VaultEntries, cache: QueryCache
    ) -> None:
        self._connection = connection
        self._log = log
        self._vault = vault
        self._cache = cache

    def version(self) -> tuple[str | None, ...]:
        return tuple(map(self._latest_entry_id, (VAULT, BLOCK_VALUES, BLOCK_FACTS)))

    def current(self) -> ValueMatcher:
        """Return a matcher of the vault values and purged values, for any text stored or shown."""

        def compute() -> ValueMatcher:
            values = self._vault.values_to_redact()
            return ValueMatcher(
                values, (x for x in self.blocked() if not any(map(x.is_of, values)))
            )

        return self._cache.get(
            "screen", (self._latest_entry_id(VAULT), self._latest_entry_id(BLOCK_VALUES)), compute
        )

    def redact(self, text: str) -> str:
        return self.current().redact(text)

    def redact_message(self, message: Message) -> Message:
        """Redact the blocked values, and the project's purged facts, from a message."""
        facts = self.facts_of(message.project).at(message.time.timestamp())
        return redact_fields(redact_fields(message, self.current()), facts)

    def blocked(self) -> list[Fingerprint]:
        """Return the fingerprints of the values that were purged, and not unblocked since."""
        bodies = self._bodies(BLOCK_VALUES)
        unblocked = self.unblocked()
        found = (x for body in bodies for x in parse_fingerprints(body))
        return list(dict.fromkeys(x for x in found if x.digest not in unblocked))

    def unblocked(self) -> set[str]:
        """Return the digests of the purged values that were unblocked."""
        return {digest for body in self._bodies(BLOCK_VALUES) for digest in body.get("lifted", ())}

    def block(self, fingerprints: Iterable[Fingerprint], stamp: ChangeStamp) -> list[Fingerprint]:
        """Block the values, and return the fingerprints that are new."""
        known = {x.digest for x in self.blocked()} | self.unblocked()
        if new := [x for x in fingerprints if x.digest not in known]:
            self._log.append(new_id(), BLOCK_VALUES, {"values": new}, stamp)
        return new

    def unblock(self, digests: Iterable[str], stamp: ChangeStamp) -> None:
        """Unblock the values with these digests."""
        if new := sorted(set(digests) & {x.digest for x in self.blocked()}):
            self._log.append(new_id(), BLOCK_VALUES, {"lifted": new}, stamp)

    def facts(self) -> list[PurgedFact]:
        return [fact for body in self._bodies(BLOCK_FACTS) for fact in parse_facts(body)]

    def facts_of(self, project: str | None) -> PurgedFacts:
        def compute() -> PurgedFacts:
            facts = self.facts()
            homes = {x.project for x in facts if x.project}
            projects = {None, *(x for x in homes if leader_of(self._connection, x) == project)}
            return PurgedFacts([x for x in facts if x.project in projects])

        if self._latest_entry_id(BLOCK_FACTS) is None:
            return PurgedFacts([])
        return self._cache.get(("facts", project), self._log.version(), compute)

    def block_facts(self, facts: list[PurgedFact], stamp: ChangeStamp) -> None:
        if facts:
            self._log.append(new_id(), BLOCK_FACTS, {"facts": facts}, stamp)
            # A commit, a page or a legacy row may have been sent with the same words.
            SentText(self._connection).erase_matching(
                ValueMatcher((), (x.fingerprint for x in facts))
            )

    def _latest_entry_id(self, action: str) -> str | None:
        query = f"SELECT id FROM log WHERE action = '{action}' ORDER BY n DESC LIMIT 1"
        latest: str | None = self._connection.execute(query).get
        return latest

    def _bodies(self, action: str) -> list[dict[str, Any]]:
        query = f"SELECT body FROM log CROSS JOIN bodies USING (n) WHERE action = '{action}'"
        return [json.loads(body) for (body,) in self._connection.execute(query)]


def redact_fields(message: Message, matcher: ValueMatcher) -> Message:
    """Return the message with every match redacted from its text fields and metadata."""
    if not matcher:
        return message
    return replace(
        message,
        text=matcher.redact(message.text),
        speaker=message.speaker and matcher.redact(message.speaker),
        ref=message.ref and matcher.redact(message.ref),
        metadata=clean_metadata(message.metadata, matcher.redact),
    )


def parse_fingerprints(body: Mapping[str, Any]) -> list[Fingerprint]:
    """Parse the body of an entry that blocks values. Raises ValueError or TypeError."""
    if not all(isinstance(digest, str) for digest in body.get("lifted", ())):
        raise ValueError("a digest is not text")
    return [_parse_fingerprint(*each) for each in body.get("values", ())]


def parse_facts(body: Mapping[str, Any]) -> list[PurgedFact]:
    """Parse the body of an entry that blocks facts. Raises ValueError, TypeError or KeyError."""
    return [
        PurgedFact(
            _parse_fingerprint(*fields), None if project is None else str(project), float(until)
        )
        for fields, project, until in body["facts"]
    ]


def _parse_fingerprint(length: int, anchor: str, salt: str, digest: str) -> Fingerprint:
    if int(length) < 1 or len(bytes.fromhex(anchor)) != 2:
        raise ValueError("it is no fingerprint")
    return Fingerprint(int(length), anchor, str(salt), str(digest))
