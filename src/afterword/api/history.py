"""The API for history: harvesting, listing, forgetting and purging sessions."""

import math
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from afterword.api.access import Facade, open_to_agents, person_only
from afterword.errors import LibraryError, Refused
from afterword.history import harvest, harvest_permissions, logs, raw_evidence, retention
from afterword.history.commits import index_commits
from afterword.history.excerpts.job import refresh_excerpts
from afterword.history.harvest import HarvestReport as HarvestReport
from afterword.history.harvest import LogFile
from afterword.history.logs.discovery import logs_of
from afterword.history.retention import Removal as Removal
from afterword.history.session_titles import session_title
from afterword.history.turn_recorder import IssueListener
from afterword.memory.dedupe_job import deduplicate_library
from afterword.records import Gap, PastSession, Progress
from afterword.runtime.workspace import Workspace
from afterword.store.projects.locate import ProjectLocation


class History(Facade):
    """The past sessions of one project. A harvest by a person covers all projects."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._runtime = workspace.runtime

    @open_to_agents
    def unread_logs(self) -> dict[str, int]:
        """Count the session logs of each host whose old logs the harvest may not read yet."""
        allowed = harvest_permissions.allowed_since(self._runtime)
        hosts = (host for host in logs.log_folders() if allowed.get(host) != 0)
        counts = {host: sum(1 for _ in logs_of(host)) for host in hosts}
        return {host: count for host, count in counts.items() if count}

    @person_only("have old logs read")
    def allow(self, hosts: Iterable[str], since: datetime | None = None) -> None:
        """Let harvests read these hosts' logs, from the start or from `since`."""
        for host in hosts:
            harvest_permissions.allow(self._runtime, host, since.timestamp() if since else 0.0)

    @person_only("stop a harvest")
    def disallow(self, host: str) -> None:
        """Stop harvesting a host, so that sessions while it is disconnected are not captured."""
        with suppress(LibraryError):
            harvest_permissions.withdraw(self._runtime, host)

    @open_to_agents
    def harvest(
        self, *, progress: Progress | None = None, seconds: float | None = None
    ) -> HarvestReport:
        """Catch up from the allowed session logs, and from this folder's commits.

        After `seconds`, no further file is started.
        """
        deadline = None if seconds is None else time.monotonic() + seconds
        report = harvest.harvest(self._runtime, progress, self._project_filter(), deadline)
        index_commits(self._runtime, self._workspace.cwd)
        refresh_excerpts(self._runtime.database, math.inf if seconds is None else seconds)
        if not self._workspace.caller.is_agent:
            retention.prune(self._runtime)
            deduplicate_library(self._runtime.database, self._runtime.layers)
        return report

    def catch_up(self, *, progress: Progress | None = None) -> HarvestReport:
        """Harvest only what a plugin or hook missed, as while the library was locked."""
        return harvest.harvest_in_background(self._runtime, progress=progress)

    @open_to_agents
    def read(
        self,
        paths: Iterable[Path],
        progress: Progress | None = None,
        listener: IssueListener | None = None,
    ) -> HarvestReport:
        """Read these session logs, whatever their age. `listener` is told what is skipped."""
        files = (LogFile(path.absolute()) for path in paths)
        report = harvest.read_logs(
            self._runtime, files, progress, self._project_filter(), listener=listener
        )
        refresh_excerpts(self._runtime.database)
        return report

    @open_to_agents
    def sessions(self) -> list[PastSession]:
        with self._workspace.read() as txn:
            return txn.tables.sessions.listing(txn.view.project)

    @open_to_agents
    def titles(self, sessions: Iterable[str]) -> dict[str, str]:
        """Return a title for each of these session ids. It is empty for a forgotten session."""
        with self._workspace.read() as txn:
            return {x: session_title(txn.tables, txn.view.project, x) for x in sessions}

    @open_to_agents
    def gaps(self) -> list[Gap]:
        """Return history's gaps, oldest first: of all projects, or for an agent of this one."""
        with self._workspace.read() as txn:
            gaps, project = txn.tables.evidence.gaps(), txn.view.project
        return [x for x in gaps if not txn.caller.is_agent or (project and x.project == project)]

    @person_only("forget a whole session or project")
    def forget(self, session: str | None) -> Removal:
        """Stop recalling one session, or with None the whole project. `undo` reverts it."""
        with self._workspace.write_in_batches() as write:
            if session is None:
                return retention.forget_project(write)
            return retention.forget_session(write, session)

    @person_only("purge")
    def purge(self, session: str | None) -> Removal:
        """Permanently erase one session, or with None the whole project."""
        if session is None:
            return retention.purge_project(self._workspace)
        return retention.purge_session(self._workspace, session)

    @person_only("export raw evidence")
    def export_raw(self, folder: Path) -> list[Path]:
        return raw_evidence.export(self._workspace, folder)

    def _project_filter(self) -> ProjectLocation | None:
        """Return the project to which an agent's harvest is limited, or None for a person."""
        if not self._workspace.caller.is_agent:
            return None
        if not self._workspace.settings().captures:
            raise Refused("Capture is off in this project. Only the person can turn it on.")
        return self._workspace.locate(self._runtime.layers())
