"""The read-only half of `Library`, kept separate so that a one-shot search imports less."""

import datetime
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from copy import copy
from dataclasses import replace
from functools import partial
from types import TracebackType
from typing import Self, TypeVar

from afterword.api.access import Facade, open_to_agents
from afterword.errors import InvalidInput, LibraryError, ModelError
from afterword.maintenance import launcher
from afterword.memory.permissions import require_person
from afterword.memory.read_transaction import ReadTransaction
from afterword.memory.topics import TOPICS as TOPICS
from afterword.memory.topics import Topic as Topic
from afterword.memory.topics import find_topic
from afterword.memory.tree import TreeRow as TreeRow
from afterword.memory.tree import outline
from afterword.memory.tree import unused_topics as unused_topics
from afterword.memory.validation import parse_choice, validate_fields
from afterword.recall.graph import EntityGraph, Neighbourhood
from afterword.recall.hits import build_hits
from afterword.recall.query import Query, prompt_query
from afterword.recall.render import TEAM
from afterword.recall.scoring import ScoredRecord
from afterword.recall.search import search, search_labelled
from afterword.recall.sections import RecallRequest
from afterword.recall.semantic import Embedder
from afterword.recall.sources.remote import with_remote
from afterword.recall.sources.tencentdb import (
    AUTOMATIC_SECONDS,
    EXPLICIT_SECONDS,
    TencentDBRetriever,
)
from afterword.recall.sources.wiki import portable_sources
from afterword.recall.token_budget import Budget
from afterword.recall.triggers import TRIGGERS, recall_at
from afterword.records import (
    Caller,
    Context,
    Detail,
    Hit,
    Hits,
    Kind,
    Memory,
    Passage,
    Record,
    Scope,
    now,
)
from afterword.runtime.request import one_request
from afterword.runtime.workspace import Workspace, open_workspace
from afterword.settings import Settings
from afterword.store.listings import LabelFilter
from afterword.store.tables import Tables
from afterword.store.visibility import Visibility
from afterword.text.date_ranges import parse_date_range
from afterword.text.prompt_directives import parse_prompt

MAX_RECALL_LIMIT = 1000
MAX_GRAPH_DEPTH = 3
DEFAULT_HITS = 5
DEEP_HITS = 15
_DAMAGED = (
    "The library is damaged, and saves nothing until the person runs `afterword doctor --fix`. "
    "That salvages every record that can be read."
)
_CATCH_UP_BATCHES = 8
_DERIVE_SECONDS = 5.0
_HOST_DERIVE_SECONDS = 0.2

_Found = TypeVar("_Found")
_Search = Callable[[Tables, Visibility], list[ScoredRecord]]


class Reader(Facade):
    """The methods of `Library` that only read."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._runtime = workspace.runtime

    @property
    @open_to_agents
    def workspace(self) -> Workspace:
        return self._workspace

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self.close()

    @property
    @open_to_agents
    def caller(self) -> Caller:
        """Who is using the library: the person or an agent, and through which host."""
        return self.workspace.caller

    @open_to_agents
    def close(self) -> None:
        self._runtime.close()
        launcher.start_if_due(self._runtime)

    @open_to_agents
    def request(self) -> AbstractContextManager[None]:
        """In this block, all calls share one snapshot of the settings and the project location."""
        return self._runtime.request()

    @open_to_agents
    @one_request
    def recall(
        self,
        query: str = "",
        limit: int | None = None,
        *,
        scope: str | None = None,
        date: str | datetime.date | None = None,
        deep: bool = False,
        as_of: str | datetime.date | None = None,
        remote: bool = True,
        kind: str | None = None,
        tags: Sequence[str] | None = None,
        all_projects: bool = False,
    ) -> Hits:
        """Search all sources, best first. `scope` is `project` or `personal`; both by default.

        `date` filters to a day or range, and needs no query. `deep` follows the graph one hop, and
        raises the default limit from 5 to 15. `as_of` searches the library as it was at that time.
        Without `remote`, the query does not leave this machine.

        With `kind` or `tags`, only the memories of that kind and with all those tags are searched.
        `all_projects` is for the person only, and gives each hit a `project`, which is its name.
        """
        limit = (DEEP_HITS if deep else DEFAULT_HITS) if limit is None else limit
        if not 1 <= limit <= MAX_RECALL_LIMIT:
            raise InvalidInput(f"limit must be from 1 to {MAX_RECALL_LIMIT}, not {limit}.")
        only = parse_choice(Scope, "scope", scope) if scope else None
        labels = _label_filter(kind, tags)
        if all_projects:
            require_person(self.workspace.caller, "search all projects")
        if as_of:
            if date or deep or not query.strip():
                raise InvalidInput("as_of needs a query, and goes with neither date nor deep.")
            if labels or all_projects:
                raise InvalidInput("as_of does not go with a kind, a tag or all projects.")
            return self._recall_as_of(query, limit, only, as_of)
        date_range = parse_date_range(str(date), now().astimezone()) if date else None
        prepared, tencentdb = self._query(query), TencentDBRetriever(EXPLICIT_SECONDS)
        settings = self.workspace.settings()

        def run(tables: Tables, view: Visibility) -> list[ScoredRecord]:
            if labels:
                return search_labelled(tables, view, prepared, limit, date_range, deep, labels)
            return search(tables, view, prepared, limit, date_range, deep, tencentdb)

        if all_projects:
            hits, failures = self._search_all_projects(run, only, limit)
            failures += [*tencentdb.faults, *_model_failures(prepared.embedder)]
            return Hits(hits, faults=dict.fromkeys(failures), terms=prepared.terms)
        found, failures = self._search(run, only)
        if remote and not (only or date_range or labels):
            sendable = partial(self._without_vault_values, query)
            found = with_remote(found, settings, sendable, failures)[:limit]
        failures += [*tencentdb.faults, *_model_failures(prepared.embedder)]
        return Hits(self.describe(found), faults=failures, terms=prepared.terms)

    @open_to_agents
    @one_request
    def context(
        self, prompt: str, *, shown: Mapping[str, str] | None = None, budget: Budget | None = None
    ) -> Context:
        """Return what automatic recall injects for `prompt`.

        `shown` maps the ids of hits that the session already has to their revisions.
        """
        if not self.workspace.settings().recalls:
            return Context("off")
        request = parse_prompt(prompt)
        if request.skips_recall or not request.query:
            return Context("skipped")
        return self._recall_at("prompt", [request.query], shown, budget)

    @open_to_agents
    @one_request
    def context_at(
        self,
        trigger: str,
        subjects: Sequence[str] = (),
        *,
        request: str = "",
        shown: Mapping[str, str] | None = None,
        budget: Budget | None = None,
    ) -> Context:
        """Return what automatic recall injects for a recall trigger and its event's subjects.

        `request` is what the agent is working on: the person's message, or its task.
        """
        if not self.workspace.settings().recalls:
            return Context("off")
        return self._recall_at(trigger, subjects, shown, budget, request)

    @open_to_agents
    @one_request
    def prohibitions_of(self, command: str) -> list[Hit]:
        """Return the confirmed memories and the person's own words that forbid this command."""
        from afterword.recall.shell_warnings import CommandSearch  # Not for a prompt.

        with self.workspace.read_unchecked() as txn:
            if not txn.settings.recalls:
                return []
            excerpts = self._request(txn, None, None).excerpts
            found = CommandSearch(txn.tables, txn.view, excerpts, command).prohibitions()
            return build_hits(txn.tables, found, txn.view) if found else []

    @open_to_agents
    @one_request
    def brief(self, *, shown: Iterable[str] = ()) -> Context:
        """Return the brief: where the project was left, and the person's standing instructions.

        The records whose ids are in `shown` are left out.
        """
        self._derive_excerpts()
        with self.workspace.read() as txn:
            # A limit of 0 only disables injection. A person can still ask for the brief.
            settings = replace(
                txn.settings,
                brief_bytes=txn.settings.brief_bytes or Settings().brief_bytes,
                instruction_tokens=txn.settings.instruction_tokens or Settings().instruction_tokens,
            )
            known = {x: getattr(txn.get(x), "revision", "") for x in shown}
            return recall_at("brief", replace(self._request(txn, known, None), settings=settings))

    @open_to_agents
    @one_request
    def graph(self, entity: str | None = None, depth: int = 1) -> Neighbourhood:
        """Return the neighbourhood of `entity`, or by default the most mentioned entities."""
        if not 1 <= depth <= MAX_GRAPH_DEPTH:
            raise InvalidInput(f"depth must be from 1 to {MAX_GRAPH_DEPTH}, not {depth}.")
        pages = not self._refresh_wiki()
        with self.workspace.read() as txn:
            walker = EntityGraph(txn.tables, replace(txn.view, pages=pages))
            return walker.around(entity, depth) if entity else walker.overview()

    @open_to_agents
    @one_request
    def show(self, id: str) -> Detail:
        """Return a record with its related records. A changed wiki page is re-read first."""
        with self.workspace.read() as txn:
            detail = txn.detail(id)
        if isinstance(detail.record, Passage) and self._runtime.wiki.detect_changes(
            [detail.record.ref]
        ):
            if failures := self._refresh_wiki():
                raise LibraryError(failures[0])
            with self.workspace.read() as txn:
                return txn.detail(id)
        return detail

    @open_to_agents
    def memories(
        self, *, retired: bool = False, kind: str | None = None, tags: Sequence[str] | None = None
    ) -> list[Memory]:
        """Return every live memory, oldest first, or the forgotten, superseded and expired ones.

        With `kind` or `tags`, only those of that kind and with all those tags.
        """
        if _label_filter(kind, tags):
            return self.newest_memories(sys.maxsize, retired=retired, kind=kind, tags=tags)[0]
        if retired:
            require_person(self.workspace.caller, "list retired memories")
        with self.workspace.read() as txn:
            memories = txn.tables.memories
            if txn.caller.is_agent:
                return memories.recallable(txn.view)
            return (memories.retired if retired else memories.live)(txn.whole_project)

    @open_to_agents
    def newest_memories(
        self,
        limit: int,
        *,
        retired: bool = False,
        kind: str | None = None,
        tags: Sequence[str] | None = None,
    ) -> tuple[list[Memory], int]:
        """Return the last `limit` of `memories`, and how many there are in all."""
        if limit < 1:
            raise InvalidInput(f"limit must be at least 1, not {limit}.")
        if retired:
            require_person(self.workspace.caller, "list retired memories")
        with self.workspace.read() as txn:
            listings, is_agent = txn.tables.listings, txn.caller.is_agent
            rows = listings.by_creation(txn.whole_project, retired=retired, recallable=is_agent)
            if labels := _label_filter(kind, tags):
                matching = listings.labelled(labels, "rowid")
                rows = [row for row in rows if row in matching]
            found = (txn.tables.memories.get(listings.id_at(row)) for row in rows[-limit:])
            return [*filter(None, found)], len(rows)

    @open_to_agents
    @one_request
    def tree(self, root: str | None = None) -> list[TreeRow]:
        """Return the live memories in outline order, or the subtree of a memory or topic."""
        top = (find_topic(root) or self.show(root).record).id if root else None
        return outline(self.memories(), top)

    @open_to_agents
    def describe(self, records: Sequence[Record | ScoredRecord]) -> list[Hit]:
        """Convert records to hits: redacted, with short ids and labels."""
        with self.workspace.read_unchecked() as txn:
            return build_hits(txn.tables, records, txn.view)

    def _search(self, run: _Search, only: Scope | None) -> tuple[list[ScoredRecord], list[str]]:
        return self._read_with_wiki(
            lambda x: run(x.tables, replace(x.view, only=only)),
            lambda found: (x.record.ref for x in found if isinstance(x.record, Passage)),
        )

    def _search_all_projects(
        self, run: _Search, only: Scope | None, limit: int
    ) -> tuple[list[Hit], list[str]]:
        """Search each project under its own settings, and what is personal once."""
        from afterword.api import all_projects  # An everyday search need not import it.

        places: list[tuple[str | None, Workspace]] = []
        if only is not Scope.PERSONAL:
            places += all_projects.workspaces(self.workspace)
        if only is not Scope.PROJECT:
            places.append((None, self.workspace))
        hits: list[Hit] = []
        failures: list[str] = []
        for name, workspace in places:
            reader = Reader(workspace)
            found, failed = reader._search(run, Scope.PERSONAL if name is None else Scope.PROJECT)
            hits += (all_projects.in_project(x, name) for x in reader.describe(found))
            failures += failed
        return sorted(hits, key=lambda x: -x.score)[:limit], failures

    def _recall_at(
        self,
        name: str,
        subjects: Sequence[str],
        shown: Mapping[str, str] | None,
        budget: Budget | None,
        asked: str = "",
    ) -> Context:
        trigger = TRIGGERS[name]
        if trigger.derives_excerpts:
            self._derive_excerpts()
        query = self._query_for(trigger.query(subjects)) if trigger.query else None
        if query and trigger.expands_task:
            with self.workspace.read() as txn:
                original = self._task_query(txn, asked, query.embedder)
            query = original.expanded_by(query) if original else query
        tencentdb = TencentDBRetriever(AUTOMATIC_SECONDS) if query else None

        def read(txn: ReadTransaction) -> Context:
            def task() -> Query | None:
                return self._task_query(txn, asked, self._runtime.embedder())

            request = self._request(txn, shown, budget)
            return recall_at(
                name,
                replace(request, query=query, subjects=subjects, tencentdb=tencentdb, task=task),
            )

        context, failures = self._read_with_wiki(read, _cited_files, pages=query is not None)
        return replace(context, faults=(*failures, *context.faults))

    @open_to_agents
    def model_failures(self) -> list[str]:
        """Return why the latest search was by keyword only, if the model failed."""
        return _model_failures(self._runtime.embedder())

    def _recall_as_of(self, query: str, limit: int, only: Scope | None, as_of: object) -> Hits:
        from afterword.memory import point_in_time  # An everyday search need not import it.

        timestamp, prepared = point_in_time.parse_as_of(as_of), self._query(query)
        with self.workspace.read() as txn:
            scoped = replace(txn, view=replace(txn.view, only=only))
            hits = point_in_time.recall_as_of(scoped, prepared, limit, timestamp)
        return Hits(hits, faults=_model_failures(prepared.embedder))

    def _without_vault_values(self, text: str) -> str:
        with self.workspace.read_unchecked() as txn:
            return txn.tables.blocklist.redact(text)

    def _request(
        self, txn: ReadTransaction, shown: Mapping[str, str] | None, budget: Budget | None
    ) -> RecallRequest:
        # A copy, since recall may be run again if a page changes meanwhile.
        remaining = copy(budget) if budget else Budget()
        embedder = self._runtime.embedder
        return RecallRequest(txn.tables, txn.view, txn.settings, shown or {}, remaining, embedder)

    def _query_for(self, text: str) -> Query | None:
        """Build a prompt's query. None for small talk."""

        def last_reply() -> str:
            with self.workspace.read() as txn:
                return txn.tables.messages.last_reply(txn.view)

        return prompt_query(text, last_reply, self._query)

    def _task_query(
        self, txn: ReadTransaction, text: str, embedder: Embedder | None
    ) -> Query | None:
        """Like `_query_for`, for what the agent is working on, which was searched for before."""
        analyze = partial(Query.of, embedder=embedder, is_repeated=True)
        last_reply = partial(txn.tables.messages.last_reply, txn.view)
        return prompt_query(text, last_reply, analyze)

    def _derive_excerpts(self) -> None:
        """Derive the excerpts of stale sessions. Capture does; sync, restore and upgrade do not."""
        with self._runtime.database.read() as tables:
            is_stale = tables.excerpts.stale_sessions()
        if is_stale:
            from afterword.history.excerpts.job import (
                refresh_excerpts,  # Slow to import, and rarely needed.
            )

            seconds = _DERIVE_SECONDS if self._runtime.mode == "cli" else _HOST_DERIVE_SECONDS
            with suppress(LibraryError):
                refresh_excerpts(self._runtime.database, seconds)

    def _query(self, text: str) -> Query:
        if not self._runtime.database.exists():
            return Query.of(text, None)
        # Start the query first, so that it is embedded while the backlog is looked up.
        query = Query.of(text, self._runtime.embedder())
        if self._runtime.mode == "cli":
            self._derive_excerpts()
            # For a program that runs for days.
            launcher.start_if_due(self._runtime)
        self._embed_memories()
        return query

    def _read_with_wiki(
        self,
        read: Callable[[ReadTransaction], _Found],
        cited: Callable[[_Found], Iterable[str]],
        *,
        pages: bool = True,
    ) -> tuple[_Found, list[str]]:
        """Run `read` on a refreshed wiki. Return its result, and why any source was left out.

        `cited` returns the wiki pages that a result cites. Without `pages`, only the portable
        repositories are refreshed.
        """

        def attempt() -> tuple[_Found, list[str]]:
            failures = self._refresh_wiki(pages=pages)
            with self.workspace.read() as txn:
                found = read(replace(txn, view=replace(txn.view, pages=not failures)))
            is_damaged = pages and self._runtime.database.damage.is_current()
            return found, [_DAMAGED, *failures] if is_damaged else failures

        first = attempt()
        # In a host, rescans of a large folder are throttled, so recheck the pages that are cited.
        return attempt() if self._runtime.wiki.detect_changes(cited(first[0])) else first

    def _refresh_wiki(self, *, pages: bool = True) -> list[str]:
        """Bring the bound wiki folders up to date, and return why that failed if it did."""
        with self.workspace.read_unchecked() as txn:
            sources = (
                txn.tables.passages.sources(txn.view, watched=True)
                if pages
                else portable_sources(txn.tables, txn.view)
            )
        wiki, is_cli = self._runtime.wiki, self._runtime.mode == "cli"
        try:
            for source in sources if is_cli else filter(wiki.is_due, sources):
                wiki.refresh(source, seconds=self._runtime.wiki_seconds)
        except LibraryError as error:
            return [f"The wiki was left out, because its changes could not be stored. {error}"]
        if sources and pages:
            self._embed_memories()
        return []

    def _embed_memories(self) -> None:
        """Embed new memories. In a host, a background thread does that instead."""
        if self._runtime.mode == "cli" and (embedder := self._runtime.embedder()):
            from afterword.recall.embedding_backlog import EmbeddingBacklog  # Not for a hook.

            # Vectors are derived: without them a record is still stored and found by keyword.
            with suppress(ModelError, LibraryError):
                batches = EmbeddingBacklog(embedder).embed(self._runtime.database, history=False)
                for _ in zip(range(_CATCH_UP_BATCHES), batches, strict=False):
                    pass


def open_reader(front_end: str) -> Reader:
    """Open a reader in the working directory, which acts as whoever started this process."""
    return Reader(open_workspace(front_end))


def _label_filter(kind: str | None, tags: Sequence[str] | None) -> LabelFilter | None:
    """Parse a filter as the same fields of a memory are. None if it would select everything."""
    labels = LabelFilter(
        parse_choice(Kind, "kind", kind) if kind else None,
        validate_fields({"tags": tags})["tags"] if tags else (),
    )
    return labels if labels.kind or labels.tags else None


def _cited_files(context: Context) -> list[str]:
    return [x.ref for x in context.hits if x.ref and (x.kind == "page" or TEAM in x.marks)]


def _model_failures(embedder: Embedder | None) -> list[str]:
    failure = embedder.last_error if embedder else None
    return [f"Searched by keyword only. {failure}"] if failure else []
