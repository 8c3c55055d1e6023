"""Keeps the commit messages that give a reason, for the branch that a working tree is on."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from afterword.git import commands
from afterword.history.excerpts.job import indexed
from afterword.records import Author, Caller, Excerpt, ExcerptKind, Part, Role
from afterword.runtime import Runtime, Workspace
from afterword.store.history.excerpts import PURGED_COMMIT, Indexed
from afterword.store.projects.detection import ProjectLocation, locate_project
from afterword.text.discourse import Marker, shows
from afterword.text.display import estimate_tokens, well_formed
from afterword.text.passages import abridged
from afterword.text.prompt_directives import is_private
from afterword.text.secrets import redact
from afterword.text.value_matcher import Screen

MOST_COMMITS = 20_000
_BATCH = 500
_MESSAGE_TOKENS = 300
_LEAST_BODY_TOKENS = 25
_TRAILER = r"(?im)^[ \t]*(?:[a-z]+(?:-[a-z]+)+:[ \t].*|.{0,3}Generated with .*|\(cherry picked .*)$"
_LIST_ITEM = r"(?m)^[ \t]*[-*][ \t].*(?:\n[ \t]+\S.*)*"


def read_commits(runtime: Runtime, folder: Path) -> None:
    """Catch up with the working tree's head. Raises AfterwordError, but never because of Git."""
    root = locate_project(folder).root
    if root is None or (tip := commands.head(root)) is None:
        return
    workspace = Workspace(runtime, root, Caller(Author.AGENT, "git"))
    place = workspace.place(runtime.layers())
    with workspace.read_unchecked() as read_txn:
        tables, settings = read_txn.tables, read_txn.settings
        home = tables.resolver.own_project(place)
        before, stored = tables.excerpts.commits_read(home), tables.excerpts.commits(home)
        screen = tables.screens.current()
    if not (settings.captures and settings.capture != "conversation") or before == tip:
        return
    if (hashes := commands.newest_hashes(root, MOST_COMMITS, tip)) is None:
        return
    # Most commits give no reason and are not stored, so the last head says which were seen.
    seen = {
        *stored,
        *((commands.newest_hashes(root, MOST_COMMITS, before) if before else None) or ()),
    }
    unread = [each for each in hashes if each not in seen]
    for start in range(0, len(unread), _BATCH):
        if (commits := commands.read_commits(root, unread[start : start + _BATCH])) is None:
            return
        _store(workspace, place, list(excerpts_of(commits, screen)))
    gone = _gone(root, stored, set(hashes))
    with workspace.write() as write_txn:
        if (home := write_txn.tables.resolver.own_project(place)) and write_txn.view.project:
            write_txn.tables.excerpts.finish_commits(home, write_txn.view.project, tip, gone)


def gives_reason(message: str) -> bool:
    """A subject alone, or a list of changes, says only what the code says too."""
    prose = re.sub(_LIST_ITEM, "", message.partition("\n")[2]).strip()
    return shows(Marker.REASON, message) or estimate_tokens(prose) >= _LEAST_BODY_TOKENS


def excerpts_of(commits: Iterable[commands.Commit], screen: Screen) -> Iterator[Indexed]:
    for name, time, message in commits:
        message = re.sub(_TRAILER, "", message).strip()
        if gives_reason(message) and not is_private(message):
            text = abridged(redact(screen.redact(well_formed(message))), _MESSAGE_TOKENS)
            parts = (Part(Role.MESSAGE, text),)
            yield indexed(Excerpt(kind=ExcerptKind.COMMIT, parts=parts, time=time, ref=name))


def _store(workspace: Workspace, place: ProjectLocation, commits: list[Indexed]) -> None:
    if not commits:
        return
    with workspace.write(adds=True) as txn:
        tables, project = txn.tables, txn.view.project
        home = tables.resolver.own_project(place)
        assert project and home
        cleared = tables.sessions.cleared_at([home], None)
        screen, facts = tables.screens.current(), tables.screens.facts_of(project)
        with tables.excerpts.index.gathering():
            fresh = (
                each
                for each in commits
                if each.excerpt.time.timestamp() > cleared
                and not tables.marks.has(PURGED_COMMIT, each.excerpt.ref)
                and not facts.at(each.excerpt.time.timestamp()).holds(each.excerpt.text)
                # It was purged while Git was being read.
                and not screen.holds(each.excerpt.text)
            )
            tables.excerpts.add_commits(home, project, fresh)


def _gone(root: Path, stored: Mapping[str, int], on_head: set[str]) -> list[int]:
    """Those that a rebase left on no branch. Another branch's stay, for when it is checked out."""
    others = {name: doc for name, doc in stored.items() if name not in on_head}
    on_branches = commands.newest_hashes(root, MOST_COMMITS, "--branches") if others else None
    if on_branches is None:
        return []
    kept = set(on_branches)
    return [doc for name, doc in others.items() if name not in kept]
