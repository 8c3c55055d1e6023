"""Decides when an agent that is about to stop is reminded to save what it learned."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from afterword.agent.host_profile import HostProfile
from afterword.agent.inputs import Session
from afterword.agent.notices import Notice
from afterword.agent.session_state import OpenSessions
from afterword.agent.system_prompt import ONE_LINE_REMINDER, REMINDER
from afterword.settings import Settings
from afterword.text.prompt_directives import parse_prompt

if TYPE_CHECKING:
    from afterword.history.turn import LoggedTurn

DEFAULT_REMIND_EVERY = 3
NOTICE = Notice("Memory: save check", REMINDER, has_heading=False)


def for_live_turn(
    sessions: OpenSessions, session: Session, number: int, *, used_tools: bool
) -> list[Notice]:
    """Return the reminder, if it is due in a turn that this process has followed."""
    state = sessions.state(session)
    turn = state.turn
    if turn.number != number or turn.has_reminded:
        return []
    if not _is_due(
        sessions.settings(session),
        sessions.host,
        state.turns_since_save,
        has_unsaved_work=used_tools and not turn.has_saved,
        goal_round=turn.goal_round,
    ):
        return []
    turn.has_reminded, state.turns_since_save = True, 0
    return [NOTICE]


def may_be_due(sessions: OpenSessions, session: Session) -> bool:
    """Whether `for_logged_turn` could remind now. It is known without reading the session log."""
    turns = sessions.state(session).persisted.turns_since_save + 1
    return sessions.host.is_interactive and _is_due(
        sessions.settings(session), sessions.host, turns, has_unsaved_work=True
    )


def for_logged_turn(
    sessions: OpenSessions, session: Session, turn: "LoggedTurn", tools: Sequence[str]
) -> list[Notice]:
    """Return the reminder, if it is due in a turn that was read from the session log."""
    from afterword.agent.tools.default import DEFAULT_TOOLS
    from afterword.agent.tools.optional import OPTIONAL_TOOLS

    prompts = [message.text for message in turn.messages if message.role == "user"]
    if not prompts:
        return []
    storing_tools = tuple(tool.name for tool in DEFAULT_TOOLS + OPTIONAL_TOOLS if tool.stores)
    has_saved = any(name.endswith(storing_tools) for name in tools) or any(
        parse_prompt(prompt).fact is not None for prompt in prompts
    )
    persisted = sessions.state(session).persisted
    turns = persisted.turns_since_save + 1
    # A host may log the reply to a reminder as a turn of its own, which would not be private.
    may_remind = sessions.host.is_interactive and not turn.is_excluded
    is_due = may_remind and _is_due(
        sessions.settings(session),
        sessions.host,
        turns,
        has_unsaved_work=bool(tools) and not has_saved,
    )
    persisted.turns_since_save = 0 if has_saved or is_due else turns
    return [NOTICE._replace(body=ONE_LINE_REMINDER)] if is_due else []


def _is_due(
    settings: Settings,
    host: HostProfile,
    turns_since_save: int,
    *,
    has_unsaved_work: bool,
    goal_round: int | None = None,
) -> bool:
    if settings.mode != "on" or not host.can_remind:
        return False
    if goal_round is not None:
        return settings.goal_remind_every > 0 and goal_round % settings.goal_remind_every == 0
    return has_unsaved_work and 0 < _remind_every(settings, host) <= turns_since_save


def _remind_every(settings: Settings, host: HostProfile) -> int:
    if settings.remind_every is not None:
        return settings.remind_every
    # Where a program takes the last reply as the answer, a reply to the reminder would be it.
    is_read_by_person = host.is_interactive and host.has_person(settings)
    return DEFAULT_REMIND_EVERY if is_read_by_person and not settings.distill else 0
