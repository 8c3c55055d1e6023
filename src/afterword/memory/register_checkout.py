"""Records a checkout in its project, and follows a change of its remote."""

import os
import time
from collections.abc import Iterable
from typing import NamedTuple

from afterword.records import Author
from afterword.store.ids import new_id
from afterword.store.projects.birth_time import birth_time, inode_of
from afterword.store.projects.checkouts import Checkout, Occupant
from afterword.store.projects.detection import AliasKind, ProjectLocation, top_of
from afterword.store.projects.resolver import Match
from afterword.store.projects.table import sync_mark
from afterword.store.tables import Tables
from afterword.text.display import well_formed


class Registration(NamedTuple):
    project: str | None
    """The one that holds the records, after any merge."""
    checkout: str | None


def register(
    tables: Tables, place: ProjectLocation, author: Author, *, create: bool = True
) -> Registration:
    """The project at `place`. Only with `create` is one made if there is none."""
    resolver = tables.resolver
    if place.id:
        if not tables.projects.name(place.id):
            tables.projects.rename(place.id, place.name, author)
        return Registration(tables.projects.leader(place.id), place.checkout)
    place = resolver.effective(place)
    # Any of them may have got another remote or path since it was last used.
    for other in list(resolver.changed_checkouts(place, resolver.match(place))):
        _Registrar(tables, other, author).run()
    if not (create or resolver.match(place)):
        return Registration(None, None)
    return _Registrar(tables, place, author).run()


def detach(tables: Tables, place: ProjectLocation, author: Author) -> None:
    """Give the one checkout at `place` a new, empty project, whatever its remote or parent says."""
    shared, project = tables.resolver.own_project(place), new_id()
    assert shared
    place = place.submodule or place
    kinds: tuple[AliasKind, ...] = ("clone", "folder") if place.clone else ("folder",)
    if subfolder := tables.aliases.known("subfolder", place.marks["folder"]):
        _rename_checkout(tables, subfolder, tables.aliases.new("folder", place.marks["folder"]))
    aliases = _aliases(tables, place, ("worktree",) if "worktree" in place.marks else kinds)
    tables.projects.record(project, place.root.name if place.root else place.name, aliases, author)
    tables.projects.inherit(shared, project)
    tables.projects.split(project, author)
    register(tables, place, author)


class _Registrar:
    def __init__(self, tables: Tables, place: ProjectLocation, author: Author) -> None:
        self._tables = tables
        self._place = place
        self._author = author
        self._remote = place.marks.get("remote")

    def run(self) -> Registration:
        tables, place, resolver = self._tables, self._place, self._tables.resolver
        match = resolver.match(place)
        parted_from = resolver.near_match(place, match)
        is_there = place.root is not None and os.path.lexists(place.root)
        before = resolver.occupant(place.marks["checkout"], match) if is_there else None
        arrival = resolver.arrival(place) if before else 0
        fits = match is None or resolver.fits(place, match)
        own, checkout = self._enter(match)
        if match and checkout and not fits:
            if not self._is_alone(match, checkout):
                own, parted_from = self._leave(own, checkout), own
            self._take_remote(own)
        if checkout and is_there:
            if place.clone and not tables.checkouts.get(checkout):
                self._take_name(own)
            self._note_checkout(checkout, parted_from)
            self._note_occupant(before, Occupant(own, checkout, arrival))
        return Registration(tables.projects.leader(own), checkout)

    def _enter(self, match: Match | None) -> tuple[str, str | None]:
        """Give the checkout its aliases. Returns its own project and its id."""
        tables, place = self._tables, self._place
        own, name = (
            (match.project, tables.projects.name(match.project)) if match else (new_id(), "")
        )
        checkout, fresh = None, dict[str, str]()
        if kind := _kind_of(place, match):
            mark = place.marks["folder" if kind == "subfolder" else kind]
            if tables.aliases.project(checkout := tables.aliases.known(kind, mark)) != own:
                fresh[checkout := tables.aliases.new(kind, mark)] = kind
        if match and match.checkout and checkout and match.checkout != checkout:
            # After `git init`, a restore, or a move that its alias does not survive.
            parts = (
                tables.aliases.of([own], "subfolder")
                if match.kind == "folder" and place.clone
                else []
            )
            for old in (match.checkout, *parts):
                _rename_checkout(tables, old, checkout)
        if kind == "clone" and (fresh or not (match and tables.resolver.is_recorded(place, match))):
            fresh |= self._folder_alias(own)
        if match is None and self._remote:
            fresh |= _aliases(tables, place, ["remote"])
        if fresh or not name:
            is_new = not name or (match is not None and match.kind == "folder")
            mark_for_sync = sync_mark(place) if is_new else None
            tables.projects.record(own, name or place.name, fresh, self._author, mark_for_sync)
        return own, checkout

    def _folder_alias(self, own: str) -> dict[str, str]:
        """For its logs, once the clone has gone. A plain folder's is its id, and stays."""
        aliases = self._tables.aliases
        alias = aliases.new("folder", self._place.marks["folder"])
        owner = aliases.project(alias)
        is_free = owner is None or (owner != own and aliases.is_repository(owner))
        return {alias: "folder"} if is_free else {}

    def _is_alone(self, match: Match, checkout: str) -> bool:
        """Whether every checkout that the project has had is this one, or has its remote."""
        tables, remote = self._tables, self._remote
        group = tables.projects.sharing_remote(match.project)
        others = {*tables.aliases.of(group, "clone"), *tables.origins.checkouts(group)} - {checkout}

        def has_same_remote(other: str) -> bool:
            known = tables.checkouts.get(other)
            place = known and tables.resolver.still_there(known)
            return bool(place and remote and place.marks.get("remote") == remote)

        return match.kind != "subfolder" and all(map(has_same_remote, others))

    def _leave(self, shared: str, checkout: str) -> str:
        """Go to a new project, with the records that came from this checkout."""
        from afterword.memory import move  # Few calls get here.

        tables, project = self._tables, new_id()
        aliases = {checkout: "clone"} | self._folder_alias(project)
        tables.projects.record(project, self._place.name, aliases, self._author)
        tables.projects.inherit(shared, project)
        move.move_checkout(tables, checkout, tables.projects.leader(shared), project)
        staying = [x for x in tables.checkouts.of([shared]) if x.is_clone]
        if staying and tables.projects.name(shared) == self._place.name:
            name = well_formed(top_of(staying[0].path).name)
            tables.projects.rename(shared, name, self._author)
        return project

    def _take_remote(self, own: str) -> None:
        """Make the checkout's remote the project's, or join the project that has it."""
        tables, projects, remote = self._tables, self._tables.projects, self._remote
        owner = next(iter(tables.aliases.owners_of_remote(remote)), None)
        for member in filter(tables.aliases.has_remote, projects.sharing_remote(own)):
            aliases = {tables.aliases.no_remote(member): "remote"}
            projects.record(member, projects.name(member) or "", aliases, self._author, "")
        if remote and owner is None:
            aliases = _aliases(tables, self._place, ["remote"])
            projects.record(
                own, projects.name(own) or "", aliases, self._author, sync_mark(self._place)
            )
        elif owner and not projects.was_placed(own):
            project, into = projects.leader(own), projects.leader(owner)
            if project != into:
                projects.merge(project, into, self._author, by_remote=True)

    def _take_name(self, own: str) -> None:
        """If the project is still named after a checkout that has left it."""
        tables, name = self._tables, self._tables.projects.name(own)
        left = {top_of(each.path).name for each in tables.checkouts.parted_from([own])}
        if name in left and not tables.checkouts.of([own]) and name != self._place.name:
            tables.projects.rename(own, self._place.name, self._author)

    def _note_checkout(self, id: str, parted_from: str | None) -> None:
        tables, place, clone = self._tables, self._place, self._place.clone
        assert place.root
        if clone and id != tables.aliases.known("worktree", place.marks.get("worktree")):
            checkout = Checkout(id, clone.git_dir, True, clone.created, clone.config_stamp)
        else:
            checkout = Checkout(id, place.root, False, inode_of(place.root), birth_time(place.root))
        if tables.checkouts.get(id) != (checkout := checkout._replace(parted_from=parted_from)):
            tables.checkouts.put(checkout)

    def _note_occupant(self, before: Occupant | None, occupant: Occupant) -> None:
        checkouts, folder = self._tables.checkouts, self._place.marks["checkout"]
        latest = checkouts.occupant(folder)
        if latest and latest.checkout == occupant.checkout:
            return
        if before and not latest:
            checkouts.occupy(folder, before)
        # Mounting a folder changes none of its times.
        is_unknown = before is not None and occupant.since <= before.since
        checkouts.occupy(folder, occupant._replace(since=time.time()) if is_unknown else occupant)


def _kind_of(place: ProjectLocation, match: Match | None) -> AliasKind | None:
    """That of the alias by which the checkout is known from now on."""
    if place.clone:
        return "worktree" if match and match.kind in ("worktree", "checkout") else "clone"
    if match and match.kind == "checkout":
        return None
    return match.kind if match else "folder" if place.root else "name"


def _aliases(tables: Tables, place: ProjectLocation, kinds: Iterable[AliasKind]) -> dict[str, str]:
    return {tables.aliases.new(kind, place.marks[kind]): kind for kind in kinds}


def _rename_checkout(tables: Tables, old: str, new: str) -> None:
    tables.checkouts.replace(old, new)
    tables.origins.replace(old, new)
    tables.aliases.remove(old)
