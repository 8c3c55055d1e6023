"""One-time hints at a session's start. They are for the person, and never shown to the model."""

from afterword.agent.inputs import Session
from afterword.agent.session_state import OpenSessions
from afterword.history import upgrade_notice
from afterword.projects import link_hints
from afterword.projects.portable import notices
from afterword.text.plurals import counted

_MAX_TEAM_NOTICES = 5


class StartHints:
    """The hints that are due in a session's project."""

    def __init__(self, sessions: OpenSessions, session: Session) -> None:
        self._workspace = sessions.workspace(session)
        self._has_upgrade_notice = upgrade_notice.is_notice_due(self._workspace)
        hint = link_hints.link_hint(self._workspace)
        self._link_hint = hint if hint and not hint.was_shown else None
        self._team = notices.due_notices(self._workspace)

    @property
    def text(self) -> str:
        lines = [upgrade_notice.NOTICE] if self._has_upgrade_notice else []
        lines += [self._link_hint.text] if self._link_hint else []
        lines += [each.text for each in self._team[:_MAX_TEAM_NOTICES]]
        if rest := self._team[_MAX_TEAM_NOTICES:]:
            lines.append(f"`afterword status` shows {counted(len(rest), 'more change')}.")
        return "\n".join(lines)

    def record_shown(self) -> None:
        if self._has_upgrade_notice:
            upgrade_notice.record_shown(self._workspace)
        if self._link_hint:
            link_hints.record_shown(self._workspace, self._link_hint)
        notices.record_shown(self._workspace, self._team[:_MAX_TEAM_NOTICES])
