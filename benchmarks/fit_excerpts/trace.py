"""Replays a timeline through the turn policy in this process, and records the scored features."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from unittest import mock

import afterword
from afterword import records
from afterword.agent.host_profile import HostProfile
from afterword.agent.inputs import HumanMessage, Session
from afterword.agent.notices import join_notices
from afterword.agent.turns import Turns
from afterword.embedding.encoder import Encoder
from afterword.git.worktree import Worktree
from afterword.history import commits
from afterword.history.excerpts.job import refresh_excerpts
from afterword.recall.embedding_backlog import EmbeddingBacklog
from afterword.recall.excerpts import relevance, reversals
from afterword.recall.excerpts.matching import ExcerptIndex
from afterword.records import Excerpt, Hit, Message
from afterword.text.value_matcher import ValueMatcher
from benchmarks import sandbox
from benchmarks.fit_excerpts.timelines import Timeline
from benchmarks.sandbox import Record
from benchmarks.vectors import encoding_with


@dataclass
class Probe:
    """One probed prompt: the excerpts that were scored, and what was injected."""

    prompt: Message
    turn: Record
    previous_reply: str
    matches: list[relevance.ExcerptMatch]
    injected: str
    hits: list[Hit]
    """The hits for the prompt itself, without those of the session's start."""


@dataclass
class Trace:
    """What was recorded while one timeline was replayed."""

    timeline: Timeline
    has_model: bool
    probes: list[Probe] = field(default_factory=list)
    excerpts: list[tuple[Excerpt, bytes | None]] = field(default_factory=list)
    """All excerpts at the end of the replay, with their vectors."""
    pairs: list[tuple[Excerpt, reversals.ReversalMatch]] = field(default_factory=list)


def trace(timeline: Timeline, *, model: bool, with_pairs: bool = False) -> Trace:
    found = Trace(timeline, model)
    with (
        sandbox.scratch() as scratch,
        sandbox.isolated(scratch, model=model),
        _cached_vectors(),
        _recording() as (clock, matches),
    ):
        (scratch / "project/.git").mkdir(parents=True)
        (scratch / "project/.git/HEAD").touch()
        with afterword.open(scratch / "project") as library:
            player = _Player(library, timeline)
            for message in timeline.messages:
                if message.id in timeline.probes:
                    clock[:], matches[:] = [message.time], []
                    found.probes.append(player.probe(message, matches))
                player.add(message)
            player.store(timeline.messages[-1].time)
            _read_excerpts(library, found, with_pairs)
    return found


class _Player:
    def __init__(self, library: afterword.Library, timeline: Timeline) -> None:
        self._workspace, self._runtime = library.workspace, library.workspace.runtime
        self._timeline = timeline
        self._turns = Turns(self._runtime, HostProfile("claude-code"))
        self._commits = sorted(timeline.commits, key=lambda each: each.time)
        self._pending: list[Message] = []
        self._replies: dict[str, str] = {}

    def add(self, message: Message) -> None:
        self._pending.append(message)
        if message.role == "assistant":
            self._replies[message.session] = message.text

    def store(self, until: datetime) -> None:
        due = [each for each in self._commits if each.time < until]
        del self._commits[: len(due)]
        with self._workspace.write(adds=True) as txn:
            tables, project = txn.tables, txn.view.project
            for message in self._pending:
                tables.messages.add(replace(message, project=project))
            tables.excerpts.add_commits(project, project, commits.excerpts_of(due, ValueMatcher()))
        self._pending.clear()
        refresh_excerpts(self._runtime.database)
        if embedder := self._runtime.embedder():
            with mock.patch.dict("afterword.recall.semantic.RECORD_TOKENS") as corpora:
                del corpora["message"]
                sum(EmbeddingBacklog(embedder).embed(self._runtime.database))

    def probe(self, prompt: Message, matches: Sequence[relevance.ExcerptMatch]) -> Probe:
        self.store(prompt.time)
        folder, branch = self._workspace.cwd, prompt.metadata.branch or "main"
        (folder / ".git/HEAD").write_text(f"ref: refs/heads/{branch}", encoding="utf-8")
        inputs = [HumanMessage(prompt.id, prompt.text)]
        step = self._turns.step(Session(prompt.session, folder), 0, inputs)
        self._turns.delivered(step)
        shown = [each for each in step.notices if each.body]
        hits = [x for x in step.hits if step.sources[x.id] not in (("brief",), ("instruction",))]
        turn, reply = self._timeline.probes[prompt.id], self._replies.get(prompt.session, "")
        return Probe(prompt, turn, reply, list(matches), join_notices(shown), hits)


def _read_excerpts(library: afterword.Library, found: Trace, with_pairs: bool) -> None:
    with library.workspace.read() as txn:
        tables, view = txn.tables, txn.view
        index = ExcerptIndex(tables, view, library.workspace.runtime.embedder)
        for doc, excerpt in tables.excerpts.by_docs(tables.excerpts.index.unembedded("")).items():
            found.excerpts.append((excerpt, index.vector_of(doc)))
            story = found.timeline.story
            if with_pairs and (story is None or story.facts_in(excerpt.text)):
                later = reversals.later_statements(tables, view, index, doc, excerpt)
                found.pairs += ((excerpt, each) for each in later)


@contextmanager
def _recording() -> Iterator[tuple[list[datetime], list[relevance.ExcerptMatch]]]:
    """Patch the clock and the relevance model. Yields the settable time and the scored matches."""
    clock: list[datetime] = []
    matches: list[relevance.ExcerptMatch] = []
    matches_for = relevance.matches_for

    class Clock(datetime):
        @classmethod
        def now(cls, tz=None):
            return clock[0] if clock else datetime.now(tz)

    def recorded(*arguments):
        matches.extend(found := matches_for(*arguments))
        return found

    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(records, "datetime", Clock))
        stack.enter_context(mock.patch.object(relevance, "matches_for", recorded))
        # The timeline has only the commits of main, and no repository.
        stack.enter_context(mock.patch.object(Worktree, "has_commit", lambda *_: True))
        yield clock, matches


@contextmanager
def _cached_vectors() -> Iterator[None]:
    path: Path = sandbox.CACHE / "excerpt-vectors.db"
    encode = Encoder.encode
    with closing(sqlite3.connect(path, 60, check_same_thread=False, isolation_level=None)) as cache:
        cache.executescript(
            """PRAGMA journal_mode = wal; PRAGMA synchronous = off;
               CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB)"""
        )

        def one(encoder, text, *, max_tokens, timeout):
            key = sandbox.digest([text], max_tokens)
            if row := cache.execute("SELECT vector FROM vectors WHERE key = ?", (key,)).fetchone():
                return row[0]
            (vector,) = encode(encoder, [text], max_tokens=max_tokens, timeout=timeout)
            cache.execute("INSERT OR IGNORE INTO vectors VALUES (?, ?)", (key, vector))
            return vector

        def cached(encoder, texts, **limits):
            return [one(encoder, text, **limits) for text in texts]

        with encoding_with(cached):
            yield
