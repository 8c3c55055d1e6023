"""Records a checkout in its project, and follows a change of its remote."""

import os
import time
from collections.abc import Iterable
from typing import NamedTuple

from afterword.records import Author
from afterword.store.ids import new_id
from afterword.store.projects.checkouts import Checkout, Occupant
from afterword.store.projects.folder_identity import birth_time, inode_of
from afterword.store.projects.locate import AliasKind, ProjectLocation, main_worktree
from afterword.store.projects.resolver import ProjectMatch
from afterword.store.projects.table import location_hash
from afterword.store.tables import Tables
from afterword.text.escaping import replace_invalid_characters


class RegisteredCheckout(NamedTuple):
    """The project and the checkout that a location was registered as."""

    project: str | None
    """The project that has the records, after any merge."""
    checkout: str | None


def register(
    tables: Tables, location: ProjectLocation, author: Author, *, create: bool = True
) -> RegisteredCheckout:
    """Register the checkout at `location`. A missing project is made only with `create`."""
    resolver = tables.resolver
    if location.id:
        if not tables.projects.name(location.id):
            tables.projects.rename(location.id, location.name, author)
        return RegisteredCheckout(tables.projects.leader(location.id), location.checkout)
    location = resolver.effective(location)
    # Any of them may have got another remote or path since it was last used.
    for other in list(resolver.changed_checkouts(location, resolver.match(location))):
        _Registrar(tables, other, author).run()
    if not (create or resolver.match(location)):
        return RegisteredCheckout(None, None)
    return _Registrar(tables, location, author).run()


def detach(tables: Tables, location: ProjectLocation, author: Author) -> None:
    """Give the checkout at `location` a new, empty project, regardless of its remote or parent."""
    shared, project = tables.resolver.own_project(location), new_id()
    assert shared
    location = location.submodule or location
    kinds: tuple[AliasKind, ...] = ("clone", "folder") if location.clone else ("folder",)
    if subfolder := tables.aliases.known("subfolder", location.identifiers["folder"]):
        _rename_checkout(
            tables, subfolder, tables.aliases.new("folder", location.identifiers["folder"])
        )
    aliases = _new_aliases(
        tables, location, ("worktree",) if "worktree" in location.identifiers else kinds
    )
    tables.projects.record(
        project, location.root.name if location.root else location.name, aliases, author
    )
    tables.projects.inherit(shared, project)
    tables.projects.split(project, author)
    register(tables, location, author)


class _Registrar:
    """Registers one checkout: its aliases, its remote and its folder."""

    def __init__(self, tables: Tables, location: ProjectLocation, author: Author) -> None:
        self._tables = tables
        self._location = location
        self._author = author
        self._remote = location.identifiers.get("remote")

    def run(self) -> RegisteredCheckout:
        tables, location, resolver = self._tables, self._location, self._tables.resolver
        match = resolver.match(location)
        parted_from = resolver.near_match(location, match)
        exists = location.root is not None and os.path.lexists(location.root)
        before = resolver.occupant(location.identifiers["checkout"], match) if exists else None
        arrival = resolver.arrival_time(location) if before else 0
        fits = match is None or resolver.remote_matches(location, match)
        own_project, checkout = self._record_aliases(match)
        if match and checkout and not fits:
            if not self._is_only_checkout(match, checkout):
                own_project, parted_from = self._split_off(own_project, checkout), own_project
            self._adopt_remote(own_project)
        if checkout and exists:
            if location.clone and not tables.checkouts.get(checkout):
                self._adopt_name(own_project)
            self._record_checkout(checkout, parted_from)
            self._record_occupant(before, Occupant(own_project, checkout, arrival))
        return RegisteredCheckout(tables.projects.leader(own_project), checkout)

    def _record_aliases(self, match: ProjectMatch | None) -> tuple[str, str | None]:
        """Record the checkout's aliases, and return its own project and its id."""
        tables, location = self._tables, self._location
        own_project, name = (
            (match.project, tables.projects.name(match.project)) if match else (new_id(), "")
        )
        checkout, new_aliases = None, dict[str, str]()
        if kind := _alias_kind(location, match):
            identifier = location.identifiers["folder" if kind == "subfolder" else kind]
            if (
                tables.aliases.project(checkout := tables.aliases.known(kind, identifier))
                != own_project
            ):
                new_aliases[checkout := tables.aliases.new(kind, identifier)] = kind
        if match and match.checkout and checkout and match.checkout != checkout:
            # After `git init`, a restore, or a move that its alias does not survive.
            parts = (
                tables.aliases.of([own_project], "subfolder")
                if match.kind == "folder" and location.clone
                else []
            )
            for old in (match.checkout, *parts):
                _rename_checkout(tables, old, checkout)
        if kind == "clone" and (
            new_aliases or not (match and tables.resolver.is_recorded(location, match))
        ):
            new_aliases |= self._folder_alias(own_project)
        if match is None and self._remote:
            new_aliases |= _new_aliases(tables, location, ["remote"])
        if new_aliases or not name:
            is_new = not name or (match is not None and match.kind == "folder")
            sync_identifier = location_hash(location) if is_new else None
            tables.projects.record(
                own_project, name or location.name, new_aliases, self._author, sync_identifier
            )
        return own_project, checkout

    def _folder_alias(self, own_project: str) -> dict[str, str]:
        """Return a folder alias, by which session logs are matched once the clone is deleted.

        A plain folder's alias is its id, so that one is never taken over.
        """
        aliases = self._tables.aliases
        alias = aliases.new("folder", self._location.identifiers["folder"])
        owner = aliases.project(alias)
        is_free = owner is None or (owner != own_project and aliases.is_repository(owner))
        return {alias: "folder"} if is_free else {}

    def _is_only_checkout(self, match: ProjectMatch, checkout: str) -> bool:
        """Whether every checkout that the project has had is this one, or has its remote."""
        tables, remote = self._tables, self._remote
        group = tables.projects.sharing_remote(match.project)
        others = {*tables.aliases.of(group, "clone"), *tables.origins.checkouts(group)} - {checkout}

        def has_same_remote(other: str) -> bool:
            known = tables.checkouts.get(other)
            location = known and tables.resolver.current_location(known)
            return bool(location and remote and location.identifiers.get("remote") == remote)

        return match.kind != "subfolder" and all(map(has_same_remote, others))

    def _split_off(self, shared: str, checkout: str) -> str:
        """Move this checkout and its records to a new project, and return that project."""
        from afterword.memory import move  # Few calls get here.

        tables, project = self._tables, new_id()
        aliases = {checkout: "clone"} | self._folder_alias(project)
        tables.projects.record(project, self._location.name, aliases, self._author)
        tables.projects.inherit(shared, project)
        move.move_checkout(tables, checkout, tables.projects.leader(shared), project)
        remaining = [x for x in tables.checkouts.of([shared]) if x.is_clone]
        if remaining and tables.projects.name(shared) == self._location.name:
            name = replace_invalid_characters(main_worktree(remaining[0].path).name)
            tables.projects.rename(shared, name, self._author)
        return project

    def _adopt_remote(self, own_project: str) -> None:
        """Make the checkout's remote the project's, or join the project that has it."""
        tables, projects, remote = self._tables, self._tables.projects, self._remote
        owner = next(iter(tables.aliases.projects_with_remote(remote)), None)
        for member in filter(tables.aliases.has_remote, projects.sharing_remote(own_project)):
            aliases = {tables.aliases.no_remote(member): "remote"}
            projects.record(member, projects.name(member) or "", aliases, self._author, "")
        if remote and owner is None:
            aliases = _new_aliases(tables, self._location, ["remote"])
            projects.record(
                own_project,
                projects.name(own_project) or "",
                aliases,
                self._author,
                location_hash(self._location),
            )
        elif owner and not projects.was_linked_by_person(own_project):
            project, into = projects.leader(own_project), projects.leader(owner)
            if project != into:
                projects.merge(project, into, self._author, by_remote=True)

    def _adopt_name(self, own_project: str) -> None:
        """Rename the project after this checkout, if it is named after one that has left it."""
        tables, name = self._tables, self._tables.projects.name(own_project)
        left = {
            main_worktree(each.path).name for each in tables.checkouts.parted_from([own_project])
        }
        if name in left and not tables.checkouts.of([own_project]) and name != self._location.name:
            tables.projects.rename(own_project, self._location.name, self._author)

    def _record_checkout(self, id: str, parted_from: str | None) -> None:
        tables, location, clone = self._tables, self._location, self._location.clone
        assert location.root
        if clone and id != tables.aliases.known("worktree", location.identifiers.get("worktree")):
            checkout = Checkout(id, clone.git_dir, True, clone.created, clone.config_stamp)
        else:
            checkout = Checkout(
                id, location.root, False, inode_of(location.root), birth_time(location.root)
            )
        if tables.checkouts.get(id) != (checkout := checkout._replace(parted_from=parted_from)):
            tables.checkouts.put(checkout)

    def _record_occupant(self, before: Occupant | None, occupant: Occupant) -> None:
        checkouts, folder = self._tables.checkouts, self._location.identifiers["checkout"]
        latest = checkouts.occupant(folder)
        if latest and latest.checkout == occupant.checkout:
            return
        if before and not latest:
            checkouts.occupy(folder, before)
        # Mounting a folder changes none of its times.
        is_unknown = before is not None and occupant.since <= before.since
        checkouts.occupy(folder, occupant._replace(since=time.time()) if is_unknown else occupant)


def _alias_kind(location: ProjectLocation, match: ProjectMatch | None) -> AliasKind | None:
    """Return the kind of alias that identifies the checkout from now on."""
    if location.clone:
        return "worktree" if match and match.kind in ("worktree", "checkout") else "clone"
    if match and match.kind == "checkout":
        return None
    return match.kind if match else "folder" if location.root else "name"


def _new_aliases(
    tables: Tables, location: ProjectLocation, kinds: Iterable[AliasKind]
) -> dict[str, str]:
    return {tables.aliases.new(kind, location.identifiers[kind]): kind for kind in kinds}


def _rename_checkout(tables: Tables, old: str, new: str) -> None:
    tables.checkouts.replace(old, new)
    tables.origins.replace(old, new)
    tables.aliases.remove(old)
