"""Tells the distill queue when one host's sessions have had a turn, and when they end."""

from contextlib import suppress
from pathlib import Path

from afterword.agent.inputs import Session
from afterword.agent.session_state import MAX_OPEN_SESSIONS, OpenSessions
from afterword.errors import AfterwordError
from afterword.text.caches import put_bounded


class DistillScheduler:
    """Its methods do nothing while `distill` is off, and never raise AfterwordError."""

    def __init__(self, sessions: OpenSessions) -> None:
        self._sessions = sessions
        self._runtime = sessions.runtime
        self._host = sessions.host.name
        self._folders: dict[str, Path] = {}

    def turn_ended(
        self, session: Session, provider: str | None = None, model: str | None = None
    ) -> None:
        """Queue the session, with the provider and model that it uses if the host names them."""
        with suppress(AfterwordError):
            if session.subagent or not self._runtime.layers().resolve().distill:
                return
            # Most people's hooks would import these for nothing.
            from afterword.distill import schedule
            from afterword.store.distill_queue import QueuedSession

            if self._sessions.settings(session).captures:
                folder = session.start or session.cwd
                put_bounded(self._folders, session.id, folder, MAX_OPEN_SESSIONS)
                entry = QueuedSession(self._host, session.id, provider, model)
                schedule.turn_ended(self._runtime, entry)

    def session_ended(self, session: Session) -> None:
        """Have the session distilled now, whichever process has queued it."""
        with suppress(AfterwordError):
            if not session.subagent and self._runtime.layers().resolve().distill:
                from afterword.distill import schedule

                schedule.sessions_ended(self._runtime, self._host, [session.id])
                folder = session.start or session.cwd
                schedule.start_worker_if_due(self._runtime, self._host, folder)

    @property
    def folders(self) -> set[Path]:
        """The project folders of the sessions that it has queued."""
        return set(self._folders.values())

    def start_due(self) -> None:
        """Start the worker for each of those projects that has a session due."""
        for folder in self.folders:
            from afterword.distill import schedule

            with suppress(AfterwordError):
                schedule.start_worker_if_due(self._runtime, self._host, folder)

    def close(self) -> None:
        """Have its sessions distilled now, since their host is ending."""
        if self._folders:
            from afterword.distill import schedule

            with suppress(AfterwordError):
                schedule.sessions_ended(self._runtime, self._host, self._folders)
            self.start_due()
