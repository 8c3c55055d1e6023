"""Indexes the commit messages that give a reason, from a working tree's current branch."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from afterword.git import repository
from afterword.history.excerpts.job import prepare_for_index
from afterword.records import Author, Caller, Excerpt, ExcerptKind, Part, Role
from afterword.runtime.resources import Runtime
from afterword.runtime.workspace import Workspace
from afterword.store.history.excerpts import PURGED_COMMIT, IndexedExcerpt
from afterword.store.projects.locate import ProjectLocation, locate_project
from afterword.text.discourse import Marker, has_marker
from afterword.text.escaping import replace_invalid_characters
from afterword.text.passages import abridge
from afterword.text.prompt_directives import is_private
from afterword.text.secrets import redact
from afterword.text.token_estimate import estimate_tokens
from afterword.text.value_matcher import ValueMatcher

MAX_COMMITS = 20_000
_BATCH_SIZE = 500
_MESSAGE_TOKENS = 300
_MIN_BODY_TOKENS = 25
_TRAILER = r"(?im)^[ \t]*(?:[a-z]+(?:-[a-z]+)+:[ \t].*|.{0,3}Generated with .*|\(cherry picked .*)$"
_LIST_ITEM = r"(?m)^[ \t]*[-*][ \t].*(?:\n[ \t]+\S.*)*"


def index_commits(runtime: Runtime, folder: Path) -> None:
    """Index new commits up to HEAD. Raises AfterwordError, but never because of Git."""
    root = locate_project(folder).root
    if root is None or (tip := repository.head(root)) is None:
        return
    workspace = Workspace(runtime, root, Caller(Author.AGENT, "git"))
    location = workspace.locate(runtime.layers())
    with workspace.read_unchecked() as read_txn:
        tables, settings = read_txn.tables, read_txn.settings
        home = tables.resolver.own_project(location)
        previous_tip, stored = tables.excerpts.last_read_commit(home), tables.excerpts.commits(home)
        blocklist = tables.blocklist.current()
    if not (settings.captures and settings.capture != "conversation") or previous_tip == tip:
        return
    if (hashes := repository.newest_hashes(root, MAX_COMMITS, tip)) is None:
        return
    # Most commits give no reason and are not stored, so the previous HEAD tells which were seen.
    seen = {
        *stored,
        *(
            (repository.newest_hashes(root, MAX_COMMITS, previous_tip) if previous_tip else None)
            or ()
        ),
    }
    unread = [each for each in hashes if each not in seen]
    with runtime.outside_request():
        for start in range(0, len(unread), _BATCH_SIZE):
            if (
                commits := repository.read_commits(root, unread[start : start + _BATCH_SIZE])
            ) is None:
                return
            _store(workspace, location, list(excerpts_of(commits, blocklist)))
        orphaned = _find_orphaned(root, stored, set(hashes))
        with workspace.write() as write_txn:
            if (home := write_txn.tables.resolver.own_project(location)) and write_txn.view.project:
                write_txn.tables.excerpts.finish_commits(
                    home, write_txn.view.project, tip, orphaned
                )


def gives_reason(message: str) -> bool:
    """Whether a commit message explains why. A subject or list of changes only repeats the diff."""
    prose = re.sub(_LIST_ITEM, "", message.partition("\n")[2]).strip()
    return has_marker(Marker.REASON, message) or estimate_tokens(prose) >= _MIN_BODY_TOKENS


def excerpts_of(
    commits: Iterable[repository.Commit], blocklist: ValueMatcher
) -> Iterator[IndexedExcerpt]:
    """Yield a redacted, abridged excerpt for each commit that gives a reason and is not private."""
    for commit_hash, time, message, files in commits:
        message = re.sub(_TRAILER, "", message).strip()
        if gives_reason(message) and not is_private(message):
            text = abridge(
                redact(blocklist.redact(replace_invalid_characters(message))), _MESSAGE_TOKENS
            )
            parts = (Part(Role.MESSAGE, text),)
            yield prepare_for_index(
                Excerpt(kind=ExcerptKind.COMMIT, parts=parts, time=time, ref=commit_hash), files
            )


def _store(workspace: Workspace, location: ProjectLocation, commits: list[IndexedExcerpt]) -> None:
    if not commits:
        return
    with workspace.write(adds=True) as txn:
        tables, project = txn.tables, txn.view.project
        home = tables.resolver.own_project(location)
        assert project and home
        purged_at = tables.purge_cutoffs.latest([home], None)
        blocklist, purged_facts = tables.blocklist.current(), tables.blocklist.facts_of(project)
        with tables.excerpts.index.batch():
            fresh = (
                each
                for each in commits
                if each.excerpt.time.timestamp() > purged_at
                and not tables.flags.has(PURGED_COMMIT, each.excerpt.ref)
                and not purged_facts.at(each.excerpt.time.timestamp()).matches(each.excerpt.text)
                # A value may have been purged while Git was being read.
                and not blocklist.matches(each.excerpt.text)
            )
            tables.excerpts.add_commits(home, project, fresh)


def _find_orphaned(root: Path, stored: Mapping[str, int], on_head: set[str]) -> list[int]:
    """Return the document ids of stored commits that are on no branch, as after a rebase.

    Those of another branch are kept for when it is checked out.
    """
    others = {commit_hash: doc for commit_hash, doc in stored.items() if commit_hash not in on_head}
    on_branches = repository.newest_hashes(root, MAX_COMMITS, "--branches") if others else None
    if on_branches is None:
        return []
    reachable = set(on_branches)
    return [doc for commit_hash, doc in others.items() if commit_hash not in reachable]
