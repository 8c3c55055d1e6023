"""Decides which project a place belongs to. It only reads; `memory.register_checkout` writes."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from afterword.store.projects.aliases import Aliases
from afterword.store.projects.birth_time import birth_time, inode_of
from afterword.store.projects.checkouts import Checkout, Checkouts, Occupant
from afterword.store.projects.detection import (
    AliasKind,
    ProjectLocation,
    clone_at,
    config_stamp,
    locate_project,
    spelling,
    top_of,
    was_cloned,
)
from afterword.store.projects.table import Projects


class Match(NamedTuple):
    project: str
    """The one that the aliases name, even if it was merged into another."""
    kind: AliasKind
    checkout: str | None
    """The alias by which the place was known. None if it is new to the project."""


class Resolver:
    def __init__(self, projects: Projects, aliases: Aliases, checkouts: Checkouts) -> None:
        self._projects = projects
        self._aliases = aliases
        self._checkouts = checkouts

    def find(self, place: ProjectLocation) -> str | None:
        """The id of the project at `place`, if the library knows it."""
        own = self.own_project(place)
        return own and self._projects.leader(own)

    def own_project(self, place: ProjectLocation) -> str | None:
        """The project that the aliases of `place` name, even if it was merged into another."""
        match = self.match(place)
        return match.project if match else None

    def effective(self, place: ProjectLocation) -> ProjectLocation:
        """Its submodule, if that has a project of its own."""
        inner = place.submodule
        return inner if inner and self._aliases.known("clone", inner.marks["clone"]) else place

    def match(self, place: ProjectLocation) -> Match | None:
        if place.id:
            return Match(place.id, "checkout", place.checkout)
        place = self.effective(place)
        if place.clone:
            return self._worktree(place) or self._clone(place) or self._new_clone(place)
        if place.root:
            return self._folder(place.root)
        return self._known("name", place.marks.get("name"))

    def at_time(self, place: ProjectLocation, folder: Path, time: float) -> ProjectLocation:
        """What was in `folder` at that time, where `place` is now."""
        folder, match = Path(os.path.realpath(folder)), self.match(place)
        for each in (folder, *folder.parents):
            is_gone, latest = not os.path.lexists(each), self.occupant(spelling(each), match)
            then = self._checkouts.occupant(spelling(each), time) or latest
            if then and (
                then != latest
                or is_gone
                or (
                    each == place.root
                    and then.checkout != (match and match.checkout)
                    and time < self.arrival(place)
                )
            ):
                return replace(place, id=then.project, checkout=then.checkout)
            if not is_gone and (place.clone is None or each == place.root):
                break
        return place

    def of_session(self, place: ProjectLocation, session: str) -> ProjectLocation:
        """The project that the session began in, if `place` is in another."""
        checkout = self._checkouts.start_of(session)
        project = self._aliases.project(checkout)
        if project is None or self.find(place) == self._projects.leader(project):
            return place
        return ProjectLocation(
            self._projects.name(project) or place.name, {}, id=project, checkout=checkout
        )

    def occupant(self, folder: str, match: Match | None) -> Occupant | None:
        """What was last seen in the folder. Format 1 recorded only the project."""
        if found := self._checkouts.occupant(folder):
            return found
        project = self._aliases.project(self._aliases.new("folder", folder))
        return (
            Occupant(project, None, 0) if project and project != (match and match.project) else None
        )

    def arrival(self, place: ProjectLocation) -> float:
        """When the checkout came to be in its folder, as far as the files tell."""
        assert place.root
        if place.clone and place.clone.created and not self._clone(place):
            return place.clone.created / 1e9
        return place.root.stat().st_ctime

    def fits(self, place: ProjectLocation, match: Match) -> bool:
        """Whether a clone's remote is that of its project."""
        if place.clone is None or match.kind in ("worktree", "checkout"):
            return True
        if match.kind == "subfolder":
            # A repository is a project of its own, wherever it was made.
            return False
        owners = self._aliases.owners_of_remote(place.marks.get("remote"))
        if match.project in owners:
            return True
        group = self._projects.sharing_remote(match.project)
        if any(map(self._aliases.has_remote, group)):
            return any(each in group for each in owners)
        if "remote" not in place.marks:
            # Format 1 gave a new repository the project of the one that had been at its path.
            clones = [x.id for x in self._checkouts.of([match.project]) if x.is_clone]
            return not clones or match.checkout in clones
        leader = self._projects.leader(match.project)
        return bool(owners) and (
            leader in map(self._projects.leader, owners) or self._projects.was_placed(match.project)
        )

    def changed_checkouts(
        self, place: ProjectLocation, match: Match | None
    ) -> Iterator[ProjectLocation]:
        """The other checkouts that `place` would share with, if they may have changed."""
        if place.id is None and place.clone is None and place.root and match:
            yield from self._renamed_away(place.root, match)
        if place.id or place.clone is None:
            return
        owners = self._aliases.owners_of_remote(place.marks.get("remote"))
        leaders = set(map(self._projects.leader, [*owners, match.project] if match else owners))
        for each in self._checkouts.of(x for y in leaders for x in self._projects.members(y)):
            is_other = each.is_clone and not (match and each.id == match.checkout)
            is_changed = is_other and config_stamp(each.path) not in ("", each.stamp)
            if is_changed and (other := self.still_there(each)):
                yield other

    def still_there(self, checkout: Checkout) -> ProjectLocation | None:
        found = clone_at(checkout.path)
        is_same = found and self._aliases.known("clone", found.marks["clone"]) == checkout.id
        return found if is_same else None

    def is_recorded(self, place: ProjectLocation, match: Match) -> bool:
        """Whether the library has the checkout as it is now. Its settings' stamp may be old."""
        place = self.effective(place)
        if place.id or not (place.root and os.path.lexists(place.root)):
            return True
        if not self._projects.name(match.project):
            # It was deleted, and its path with it.
            return True
        if place.clone:
            kind: AliasKind = "worktree" if match.kind == "worktree" else "clone"
            if self._aliases.known(kind, place.marks[kind]) != match.checkout:
                return False
        elif match.checkout is None:
            # Merely looking from a subfolder does not tie it to its parent.
            return True
        checkout = self._checkouts.get(match.checkout)
        occupant = self._checkouts.occupant(place.marks["checkout"])
        if checkout is None or occupant is None or occupant.checkout != checkout.id:
            return False
        return checkout.path == (
            place.clone.git_dir if checkout.is_clone and place.clone else place.root
        )

    def is_current(self, place: ProjectLocation, match: Match | None) -> bool:
        """Whether `match` holds, or a change of a remote has to be followed first."""
        place = self.effective(place)
        return not any(self.changed_checkouts(place, match)) and (
            match is None or self.fits(place, match)
        )

    def near_match(self, place: ProjectLocation, match: Match | None) -> str | None:
        """A project that the person may expect here, and that the place is kept apart from."""
        if match and (checkout := self._checkouts.get(match.checkout)):
            found = [checkout.parted_from]
        else:
            before = self.occupant(place.marks.get("checkout", ""), match)
            found = [
                self._aliases.owner("remote", place.marks.get("remote")),
                before.project if before else None,
            ]
            if place.root and not place.clone and (nearest := self._nearest_parent(place.root)):
                found.append(nearest[1])
        own = match and self._projects.leader(match.project)
        others = (self._projects.leader(each) for each in found if each)
        return next((x for x in others if x != own and self._projects.name(x)), None)

    def _known(self, kind: AliasKind, mark: str | None) -> Match | None:
        alias = self._aliases.known(kind, mark)
        project = self._aliases.project(alias)
        return Match(project, kind, alias) if project else None

    def _worktree(self, place: ProjectLocation) -> Match | None:
        """One that a person unlinked from its clone."""
        if "worktree" not in place.marks:
            return None
        if found := self._known("worktree", place.marks["worktree"]):
            return found
        # Format 1 knew it by its path, which holds until it has been seen again.
        found = self._known("checkout", place.marks["checkout"])
        kinds: tuple[AliasKind, ...] = ("worktree", "clone")
        return None if found and any(self._aliases.of([found.project], x) for x in kinds) else found

    def _clone(self, place: ProjectLocation) -> Match | None:
        assert place.clone
        if found := self._known("clone", place.marks["clone"]):
            return found
        # Restoring it, or moving it to another disk, gives it a new inode.
        git_dir, created = place.clone.git_dir, place.clone.created
        for each in self._checkouts.clones_created_at(created):
            if (project := self._aliases.project(each.id)) is None:
                continue
            is_moved = top_of(each.path).name == top_of(git_dir).name and not each.path.exists()
            # Without a time, it is only the same if it has just got its first remote.
            is_same = created or ("remote" in place.marks and not self._aliases.has_remote(project))
            if is_same and (each.path == git_dir or (created and is_moved)):
                return Match(project, "clone", each.id)
        return None

    def _new_clone(self, place: ProjectLocation) -> Match | None:
        """The folder that `git init` was run in, or else the project that has the remote."""
        assert place.clone
        top = top_of(place.clone.git_dir)
        if (folder := self._known_folder(top)) and not was_cloned(place.clone):
            before = self._checkouts.get(folder.checkout)
            if before is None or _is_same_folder(before, top):
                return folder
        owners = self._aliases.owners_of_remote(place.marks.get("remote"))
        return Match(owners[0], "remote", None) if owners else None

    def _folder(self, folder: Path) -> Match | None:
        if found := self._known_folder(folder) or self._moved_folder(folder):
            return found
        # A log or a session can name a worktree, or a folder in one, that has gone since.
        for each in (folder, *folder.parents):
            if os.path.lexists(each):
                break
            last = self.occupant(spelling(each), None)
            if last and self._aliases.is_repository(last.project):
                return Match(last.project, "checkout", None)
        return self._parent(folder)

    def _parent(self, folder: Path) -> Match | None:
        from afterword.store.projects.parent_folders import is_part_of

        if (nearest := self._nearest_parent(folder)) is None:
            return None
        parent, project = nearest
        beside = (x for x in self._checkouts.below(parent) if x.path.parent == parent)
        others = filter(None, (self._aliases.project(each.id) for each in beside))
        is_shared = any(self._projects.leader(x) != self._projects.leader(project) for x in others)
        is_part = not is_shared and is_part_of(parent, folder)
        return Match(project, "subfolder", None) if is_part else None

    def _nearest_parent(self, folder: Path) -> tuple[Path, str] | None:
        from afterword.store.projects.parent_folders import parents_of

        known = ((each, self._known_folder(each)) for each in parents_of(folder))
        return next(((parent, match.project) for parent, match in known if match), None)

    def _moved_folder(self, folder: Path) -> Match | None:
        """The folder that it was before it was renamed or moved."""
        with suppress(OSError):
            for each in self._checkouts.folders_with_inode(inode_of(folder)):
                project = self._aliases.project(each.id)
                if project and each.stamp and _is_same_folder(each, folder):
                    is_part = each.id in self._aliases.of([project], "subfolder")
                    return None if is_part else Match(project, "folder", each.id)
        return None

    def _renamed_away(self, folder: Path, match: Match) -> Iterator[ProjectLocation]:
        """The folder that was at this path, if it now lies beside it."""
        before = self._checkouts.get(match.checkout) if match.kind == "folder" else None
        with suppress(OSError):
            if before and before.stamp and before.created != inode_of(folder):
                with os.scandir(folder.parent) as listing:
                    same = [Path(x.path) for x in listing if x.inode() == before.created]
                for each in same:
                    if _is_same_folder(before, each) and not self._known_folder(each):
                        yield locate_project(each)

    def _known_folder(self, folder: Path) -> Match | None:
        """Not a repository that was at its path."""
        for kind in ("folder", "subfolder"):
            found = self._known(kind, spelling(folder))
            if found and not self._aliases.is_repository(found.project):
                return found
        return None


def _is_same_folder(checkout: Checkout, folder: Path) -> bool:
    return checkout.created == inode_of(folder) and checkout.stamp == birth_time(folder)
