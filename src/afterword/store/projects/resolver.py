"""Resolves a location to its project. It only reads; `memory.register_checkout` writes."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from afterword.store.projects.aliases import Aliases
from afterword.store.projects.checkouts import Checkout, Checkouts, Occupant
from afterword.store.projects.folder_identity import birth_time, inode_of
from afterword.store.projects.locate import (
    AliasKind,
    ProjectLocation,
    clone_at,
    config_stamp,
    locate_project,
    main_worktree,
    normalize_path,
    was_cloned,
)
from afterword.store.projects.table import Projects


class ProjectMatch(NamedTuple):
    """The project that a location resolved to, and the kind of alias that matched."""

    project: str
    """The project that the aliases name, even if it was merged into another."""
    kind: AliasKind
    checkout: str | None
    """The alias that the location was known by. None if it is new to the project."""


class ProjectResolver:
    """Matches project locations against the stored aliases and checkouts."""

    def __init__(self, projects: Projects, aliases: Aliases, checkouts: Checkouts) -> None:
        self._projects = projects
        self._aliases = aliases
        self._checkouts = checkouts

    def find(self, location: ProjectLocation) -> str | None:
        """Return the id of the project at `location`, following merges, if the library has one."""
        own = self.own_project(location)
        return own and self._projects.leader(own)

    def own_project(self, location: ProjectLocation) -> str | None:
        """Return the project that the location's aliases name, even if it has been merged."""
        match = self.match(location)
        return match.project if match else None

    def effective(self, location: ProjectLocation) -> ProjectLocation:
        """Return the location's submodule if that has its own project, and else the location."""
        inner = location.submodule
        return (
            inner
            if inner and self._aliases.known("clone", inner.identifiers["clone"])
            else location
        )

    def match(self, location: ProjectLocation) -> ProjectMatch | None:
        """Match a location by its id, worktree, clone, remote, folder or name."""
        if location.id:
            return ProjectMatch(location.id, "checkout", location.checkout)
        location = self.effective(location)
        if location.clone:
            return (
                self._match_worktree(location)
                or self._match_clone(location)
                or self._match_new_clone(location)
            )
        if location.root:
            return self._match_folder(location.root)
        return self._match_alias("name", location.identifiers.get("name"))

    def at_time(self, location: ProjectLocation, folder: Path, time: float) -> ProjectLocation:
        """Return `location` with the project and checkout that were in `folder` at `time`."""
        folder, match = Path(os.path.realpath(folder)), self.match(location)
        for each in (folder, *folder.parents):
            is_gone, latest = not os.path.lexists(each), self.occupant(normalize_path(each), match)
            occupant_then = self._checkouts.occupant(normalize_path(each), time) or latest
            if occupant_then and (
                occupant_then != latest
                or is_gone
                or (
                    each == location.root
                    and occupant_then.checkout != (match and match.checkout)
                    and time < self.arrival_time(location)
                )
            ):
                return replace(location, id=occupant_then.project, checkout=occupant_then.checkout)
            if not is_gone and (location.clone is None or each == location.root):
                break
        return location

    def of_session(self, location: ProjectLocation, session: str) -> ProjectLocation:
        """Return the location of the project that the session started in, if that differs."""
        checkout = self._checkouts.start_of(session)
        project = self._aliases.project(checkout)
        if project is None or self.find(location) == self._projects.leader(project):
            return location
        return ProjectLocation(
            self._projects.name(project) or location.name, {}, id=project, checkout=checkout
        )

    def occupant(self, folder: str, match: ProjectMatch | None) -> Occupant | None:
        """Return what was last seen in the folder. Format 1 recorded only the project."""
        if result := self._checkouts.occupant(folder):
            return result
        project = self._aliases.project(self._aliases.new("folder", folder))
        return (
            Occupant(project, None, 0) if project and project != (match and match.project) else None
        )

    def arrival_time(self, location: ProjectLocation) -> float:
        """Estimate from file times when the checkout arrived in its folder."""
        assert location.root
        if location.clone and location.clone.created and not self._match_clone(location):
            return location.clone.created / 1e9
        return location.root.stat().st_ctime

    def remote_matches(self, location: ProjectLocation, match: ProjectMatch) -> bool:
        """Whether a clone's remote agrees with that of the matched project."""
        if location.clone is None or match.kind in ("worktree", "checkout"):
            return True
        if match.kind == "subfolder":
            # A repository is a project of its own, wherever it was made.
            return False
        owners = self._aliases.projects_with_remote(location.identifiers.get("remote"))
        if match.project in owners:
            return True
        group = self._projects.sharing_remote(match.project)
        if any(map(self._aliases.has_remote, group)):
            return any(each in group for each in owners)
        if "remote" not in location.identifiers:
            # Format 1 gave a new repository the project of the one that had been at its path.
            clones = [x.id for x in self._checkouts.of([match.project]) if x.is_clone]
            return not clones or match.checkout in clones
        leader = self._projects.leader(match.project)
        return bool(owners) and (
            leader in map(self._projects.leader, owners)
            or self._projects.was_linked_by_person(match.project)
        )

    def changed_checkouts(
        self, location: ProjectLocation, match: ProjectMatch | None
    ) -> Iterator[ProjectLocation]:
        """Yield the other checkouts of the same project whose remote or path may have changed."""
        if location.id is None and location.clone is None and location.root and match:
            yield from self._find_renamed_folders(location.root, match)
        for each in self.other_clones(location, match):
            is_changed = config_stamp(each.path) not in ("", each.stamp)
            if is_changed and (other := self.current_location(each)):
                yield other

    def other_clones(self, location: ProjectLocation, match: ProjectMatch | None) -> list[Checkout]:
        """Return the other clones of a clone's project, and of those that have its remote."""
        if location.id or location.clone is None:
            return []
        owners = self._aliases.projects_with_remote(location.identifiers.get("remote"))
        leaders = set(map(self._projects.leader, [*owners, match.project] if match else owners))
        checkouts = self._checkouts.of(x for y in leaders for x in self._projects.members(y))
        return [x for x in checkouts if x.is_clone and not (match and x.id == match.checkout)]

    def current_location(self, checkout: Checkout) -> ProjectLocation | None:
        """Return the clone's location, if the same clone is still at its recorded path."""
        result = clone_at(checkout.path)
        is_same = (
            result and self._aliases.known("clone", result.identifiers["clone"]) == checkout.id
        )
        return result if is_same else None

    def is_recorded(self, location: ProjectLocation, match: ProjectMatch) -> bool:
        """Whether the checkout is recorded as it is now. Its config stamp may be out of date."""
        location = self.effective(location)
        if location.id or not (location.root and os.path.lexists(location.root)):
            return True
        if not self._projects.name(match.project):
            # The project was deleted, and its path with it.
            return True
        if location.clone:
            kind: AliasKind = "worktree" if match.kind == "worktree" else "clone"
            if self._aliases.known(kind, location.identifiers[kind]) != match.checkout:
                return False
        elif match.checkout is None:
            # A read from a subfolder does not bind it to its parent's project.
            return True
        checkout = self._checkouts.get(match.checkout)
        occupant = self._checkouts.occupant(location.identifiers["checkout"])
        if checkout is None or occupant is None or occupant.checkout != checkout.id:
            return False
        return checkout.path == (
            location.clone.git_dir if checkout.is_clone and location.clone else location.root
        )

    def is_current(self, location: ProjectLocation, match: ProjectMatch | None) -> bool:
        """Whether `match` is valid, with no change of remote or path to apply first."""
        location = self.effective(location)
        return not any(self.changed_checkouts(location, match)) and (
            match is None or self.remote_matches(location, match)
        )

    def near_match(self, location: ProjectLocation, match: ProjectMatch | None) -> str | None:
        """Return a project that the person may expect here, but that is kept separate."""
        if match and (checkout := self._checkouts.get(match.checkout)):
            result = [checkout.parted_from]
        else:
            before = self.occupant(location.identifiers.get("checkout", ""), match)
            result = [
                self._aliases.owner("remote", location.identifiers.get("remote")),
                before.project if before else None,
            ]
            if (
                location.root
                and not location.clone
                and (nearest := self._nearest_parent(location.root))
            ):
                result.append(nearest[1])
        own = match and self._projects.leader(match.project)
        others = (self._projects.leader(each) for each in result if each)
        return next((x for x in others if x != own and self._projects.name(x)), None)

    def _match_alias(self, kind: AliasKind, identifier: str | None) -> ProjectMatch | None:
        alias = self._aliases.known(kind, identifier)
        project = self._aliases.project(alias)
        return ProjectMatch(project, kind, alias) if project else None

    def _match_worktree(self, location: ProjectLocation) -> ProjectMatch | None:
        """Match a worktree that a person unlinked from its clone."""
        if "worktree" not in location.identifiers:
            return None
        if result := self._match_alias("worktree", location.identifiers["worktree"]):
            return result
        # Format 1 identified it by its path, which applies until it has been seen again.
        result = self._match_alias("checkout", location.identifiers["checkout"])
        kinds: tuple[AliasKind, ...] = ("worktree", "clone")
        return (
            None if result and any(self._aliases.of([result.project], x) for x in kinds) else result
        )

    def _match_clone(self, location: ProjectLocation) -> ProjectMatch | None:
        assert location.clone
        if result := self._match_alias("clone", location.identifiers["clone"]):
            return result
        # Restoring it, or moving it to another disk, gives it a new inode.
        git_dir, created = location.clone.git_dir, location.clone.created
        for each in self._checkouts.clones_created_at(created):
            if (project := self._aliases.project(each.id)) is None:
                continue
            is_moved = (
                main_worktree(each.path).name == main_worktree(git_dir).name
                and not each.path.exists()
            )
            # Without a creation time, it is only the same clone if it has just got its first
            # remote.
            is_same = created or (
                "remote" in location.identifiers and not self._aliases.has_remote(project)
            )
            if is_same and (each.path == git_dir or (created and is_moved)):
                return ProjectMatch(project, "clone", each.id)
        return None

    def _match_new_clone(self, location: ProjectLocation) -> ProjectMatch | None:
        """Match the folder that `git init` was run in, or else the project that has the remote."""
        assert location.clone
        top = main_worktree(location.clone.git_dir)
        if (folder := self._match_known_folder(top)) and not was_cloned(location.clone):
            before = self._checkouts.get(folder.checkout)
            if before is None or _is_same_folder(before, top):
                return folder
        owners = self._aliases.projects_with_remote(location.identifiers.get("remote"))
        return ProjectMatch(owners[0], "remote", None) if owners else None

    def _match_folder(self, folder: Path) -> ProjectMatch | None:
        if result := self._match_known_folder(folder) or self._match_moved_folder(folder):
            return result
        # A session or its log can name a worktree, or a folder in one, that has since been deleted.
        for each in (folder, *folder.parents):
            if os.path.lexists(each):
                break
            last = self.occupant(normalize_path(each), None)
            if last and self._aliases.is_repository(last.project):
                return ProjectMatch(last.project, "checkout", None)
        return self._match_parent(folder)

    def _match_parent(self, folder: Path) -> ProjectMatch | None:
        from afterword.store.projects.parent_folders import is_part_of

        if (nearest := self._nearest_parent(folder)) is None:
            return None
        parent, project = nearest
        siblings = (x for x in self._checkouts.below(parent) if x.path.parent == parent)
        others = filter(None, (self._aliases.project(each.id) for each in siblings))
        is_shared = any(self._projects.leader(x) != self._projects.leader(project) for x in others)
        is_part = not is_shared and is_part_of(parent, folder)
        return ProjectMatch(project, "subfolder", None) if is_part else None

    def _nearest_parent(self, folder: Path) -> tuple[Path, str] | None:
        from afterword.store.projects.parent_folders import parents_of

        known = ((each, self._match_known_folder(each)) for each in parents_of(folder))
        return next(((parent, match.project) for parent, match in known if match), None)

    def _match_moved_folder(self, folder: Path) -> ProjectMatch | None:
        """Match a folder that was renamed or moved, by its inode and birth time."""
        with suppress(OSError):
            for each in self._checkouts.folders_with_inode(inode_of(folder)):
                project = self._aliases.project(each.id)
                if project and each.stamp and _is_same_folder(each, folder):
                    is_part = each.id in self._aliases.of([project], "subfolder")
                    return None if is_part else ProjectMatch(project, "folder", each.id)
        return None

    def _find_renamed_folders(self, folder: Path, match: ProjectMatch) -> Iterator[ProjectLocation]:
        """Yield the folder that used to be at this path, if it was renamed within its parent."""
        before = self._checkouts.get(match.checkout) if match.kind == "folder" else None
        with suppress(OSError):
            if before and before.stamp and before.created != inode_of(folder):
                with os.scandir(folder.parent) as listing:
                    same = [Path(x.path) for x in listing if x.inode() == before.created]
                for each in same:
                    if _is_same_folder(before, each) and not self._match_known_folder(each):
                        yield locate_project(each)

    def _match_known_folder(self, folder: Path) -> ProjectMatch | None:
        """Match a plain folder by its path, ignoring any repository that was at that path."""
        for kind in ("folder", "subfolder"):
            result = self._match_alias(kind, normalize_path(folder))
            if result and not self._aliases.is_repository(result.project):
                return result
        return None


def _is_same_folder(checkout: Checkout, folder: Path) -> bool:
    return checkout.created == inode_of(folder) and checkout.stamp == birth_time(folder)
