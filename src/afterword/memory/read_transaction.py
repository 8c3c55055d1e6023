"""The read transaction: resolves ids and prefixes to the records that the caller may see."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from afterword.errors import AmbiguousId, LegacyError, NotFound, Outdated, Refused
from afterword.memory.topics import TOPICS
from afterword.recall.sources.portable_versions import own_version
from afterword.records import (
    TENCENTDB_REF,
    Caller,
    Detail,
    Excerpt,
    Memory,
    Message,
    Passage,
    PublishedMemory,
    Record,
    Revision,
    State,
    TencentDBRecord,
    Trust,
)
from afterword.settings import Settings
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility

MIN_PREFIX = 4
NEIGHBOURS = 2

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class ReadTransaction:
    """The tables, visibility, caller and settings of one transaction."""

    tables: Tables
    view: Visibility
    caller: Caller
    settings: Settings

    @property
    def whole_project(self) -> Visibility:
        """The widest visibility: all of a project's tasks, but for an agent only its own."""
        return replace(self.view, all_tasks=not self.caller.is_agent)

    def cached(self, name: str, read: Callable[[Visibility], _Value]) -> _Value:
        """Return `read` for the whole project, cached until a memory changes."""
        tables, view = self.tables, self.whole_project
        return tables.cache.get(name, (view, tables.memories.version()), lambda: read(view))

    def find(self, prefix: str) -> Memory | Message:
        """Find a record that can be changed. Raises as `find_any` does, or Refused for others."""
        record = self.find_any(prefix)
        if isinstance(record, TencentDBRecord):
            raise Refused(
                "That is a row of a legacy database, which is only read. Remember what is true "
                "now, or have the person remove its source."
            )
        if isinstance(record, Excerpt):
            raise Refused(
                f"{self.short_id(record)} is an excerpt, which cannot be changed. It can be "
                "forgotten, restored, or approved as a memory."
            )
        if isinstance(record, PublishedMemory):
            raise Refused(
                f"{self.short_id(record)} is the team's memory. It can be updated or forgotten."
            )
        if isinstance(record, Passage):
            raise Refused(f"That is a part of {record.ref}. Edit the file, or remove its source.")
        return record

    def find_excerpt(self, prefix: str) -> Excerpt | None:
        """Find an excerpt. None for another kind of record. Raises as `find_any` does."""
        record = self.find_any(prefix)
        return record if isinstance(record, Excerpt) else None

    def find_published(self, prefix: str) -> PublishedMemory | None:
        """Find a memory of the team's. None for another kind of record. Raises as `find_any`."""
        record = self.find_any(prefix)
        return record if isinstance(record, PublishedMemory) else None

    def rejection_of(self, excerpt: Excerpt) -> Memory | None:
        """Return the rejected candidate that blocks the excerpt, if there is one."""
        verdicts = self.tables.memories.with_text(excerpt.text)
        return next(
            (x for x in verdicts if x.state is State.REJECTED and self.view.covers(x)), None
        )

    def find_any(self, prefix: str) -> Record:
        """Find a visible record of any kind by its id or a prefix of it.

        Raises NotFound, or Refused if it awaits review and the caller is an agent.
        """
        needle = str(prefix).strip().strip("[]").lower().removeprefix(TENCENTDB_REF)
        if not re.fullmatch(rf"[0-9a-f]{{{MIN_PREFIX},32}}", needle):
            raise NotFound(
                f"{needle[:40]!r} is not an id. Give at least {MIN_PREFIX} characters of one that "
                "a search or list showed."
            )
        records = filter(None, map(self.get, self.tables.ids_with_prefix(needle)))
        found = [record for record in records if self.whole_project.covers(record)]
        found = found or self._find_in_tencentdb(needle)
        if not found:
            raise NotFound(
                f"No record of this project has the id {needle}. Search or list to get the id."
            )
        if len(found) > 1:
            ids = ", ".join(self.short_id(record) for record in found[:5])
            raise AmbiguousId(f"{needle} begins more than one id ({ids}). Give more of it.")
        if self._awaits_review(found[0]):
            raise Refused(f"{needle} is waiting for the person to review it. Leave it to them.")
        return self._in_place_of(found[0])

    def _in_place_of(self, record: Record) -> Record:
        """Return the project's current version of a published memory, so its id still works."""
        own = self.current_version(record.name) if isinstance(record, PublishedMemory) else None
        return own or record

    def current_version(self, name: str) -> Memory | None:
        """Return the project's version of a published memory, unless a teammate has changed it."""
        own = own_version(self.tables, self.view.project, name)
        return own if own and self.view.is_current(own) and self.whole_project.covers(own) else None

    def find_memory(self, prefix: str) -> Memory:
        record = self.find(prefix)
        if not isinstance(record, Memory):
            raise Refused(f"{self.short_id(record)} is a message in history, not a memory.")
        return record

    def require_revision(self, prefix: str, revision: str) -> None:
        """Raise Outdated unless `revision` is still the memory's head."""
        if (memory := self.find_memory(prefix)).revision != revision:
            raise Outdated(
                f"{self.short_id(memory)} has changed since it was shown. Read it again."
            )

    def find_active(self, prefix: str) -> Memory:
        memory = self.find_memory(prefix)
        if not memory.is_active:
            raise self.inactive_error(memory)
        return memory

    def inactive_error(self, record: Record) -> Refused:
        """Return the error for a record whose state does not allow the request."""
        if isinstance(record, Memory) and record.superseded_by:
            remedy = f"Use {self.tables.short_id(record.superseded_by)}, which took its place."
        elif record.state is State.PURGED:
            remedy = "Its text is erased for good."
        elif record.state is State.LIVE:
            return Refused(f"{self.short_id(record)} is a proposal. Approve or reject it first.")
        else:
            remedy = "`afterword restore` brings it back."
        return Refused(f"{self.short_id(record)} was {record.state}. {remedy}")

    def get(self, record_id: str) -> Record | None:
        """Return the record with this full id, without checking its visibility."""
        tables = self.tables
        found = tables.memories.get(record_id) or tables.messages.get(record_id)
        if not found and (excerpt := tables.excerpts.get(record_id)):
            return (
                replace(excerpt, state=State.FORGOTTEN) if self.rejection_of(excerpt) else excerpt
            )
        return found or tables.passages.get(record_id)

    def short_id(self, record: Record) -> str:
        return self.tables.short_id(record.id)

    def detail(self, prefix: str) -> Detail:
        record = self.find_any(prefix)
        if record.state is State.PURGED or not self.may_read(record):
            raise NotFound(str(self.inactive_error(record)))
        if isinstance(record, Passage):
            return Detail(record)
        if isinstance(record, Excerpt):
            return Detail(record, messages=self.evidence(record))
        if not isinstance(record, Memory):
            return Detail(record, messages=tuple(self.tables.messages.around(record, NEIGHBOURS)))
        lineage = [each for each in self._lineage(record) if self.may_read(each)]
        children = filter(self.may_read, self.tables.memories.children(record.id))
        return Detail(
            record,
            tuple(lineage) if len(lineage) > 1 else (),
            tuple(children),
            self._revisions(record),
            self.evidence(record),
        )

    def evidence(self, memory: Memory | Excerpt) -> tuple[Message, ...]:
        """Return the live messages that it came from. An agent sees only this project's."""
        found = filter(None, map(self.tables.messages.get, memory.evidence))
        return tuple(
            message
            for message in found
            if message.state is State.LIVE
            and (not self.caller.is_agent or self.view.covers(message))
        )

    def replaced_by(self, memory: Memory) -> list[Memory]:
        """Return the active memories that `memory` would replace."""
        return [x for x in map(self.tables.memories.get, memory.replaces) if x and x.is_active]

    def is_valid_parent(self, parent_id: str, child: Memory) -> bool:
        """Whether the memory `parent_id` is live and in the scope of `child`, or is a topic."""
        if parent_id in TOPICS:
            return True
        parent = self.tables.memories.get(parent_id)
        return (
            parent is not None
            and parent.is_active
            and parent.state is State.LIVE
            and parent.project == child.project
            and parent.task in (None, child.task)
        )

    def ancestry(self, memory_id: str | None) -> set[str]:
        """Return the ids of the memory and its ancestors."""
        ancestry: set[str] = set()
        while memory_id and memory_id not in ancestry:
            ancestry.add(memory_id)
            memory = self.tables.memories.get(memory_id)
            memory_id = memory.parent if memory else None
        return ancestry

    def _find_in_tencentdb(self, prefix: str) -> list[Record]:
        if not (bindings := self.tables.tencentdb_bindings.in_view(self.view)):
            return []
        from afterword.recall.sources import tencentdb_search

        try:
            return [*tencentdb_search.find_by_id_prefix(bindings, self.view.project, prefix)]
        except LegacyError as error:
            raise NotFound(
                f"The library has no {prefix} here, and a legacy database that may have it was "
                f"left out ({error.state}). {error}"
            ) from error

    def _revisions(self, memory: Memory) -> tuple[Revision, ...]:
        """Return the revisions as `truth.log` shows them, or after a purge the bare entries."""
        entries = {each.id: each for each in self.tables.revision_log.revisions(memory.id)}
        if memory.state is State.PURGED:
            return tuple(entries.values())
        return tuple(
            replace(entries[x.memory.revision], action=x.action, author=x.author, time=x.time)
            for x in self.tables.revisions.of(memory.id)
        )

    def _lineage(self, memory: Memory) -> list[Memory]:
        found, stack = {memory.id: memory}, [memory]
        while stack:
            current = stack.pop()
            for linked in {*current.replaces, current.superseded_by or current.id} - found.keys():
                if other := self.tables.memories.get(linked):
                    found[linked] = other
                    stack.append(other)
        return sorted(found.values(), key=lambda each: each.created)

    def may_read(self, record: Record) -> bool:
        if not self.whole_project.covers(record) or self._awaits_review(record):
            return False
        readable = (State.LIVE, State.HELD, State.SUPERSEDED)
        return record.state in readable if self.caller.is_agent else record.state != State.PURGED

    def _awaits_review(self, record: Record) -> bool:
        if not (self.caller.is_agent and isinstance(record, Memory)):
            return False
        return record.trust is Trust.PENDING or (record.trust is Trust.AGENT and self.view.strict)
