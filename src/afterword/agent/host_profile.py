"""The ways in which hosts differ, as far as the turn policy is concerned."""

from typing import NamedTuple

from afterword.agent.notices import Notice
from afterword.host_specs.hook_adapter import HookAdapter
from afterword.recall.token_budget import NO_LIMIT, Limit
from afterword.settings import Settings


class HostProfile(NamedTuple):
    """What the turn policy needs to know about a host. The defaults suit a long-running engine."""

    name: str
    is_interactive: bool = False
    """Whether the host reports that a person is present."""
    cap: Limit = NO_LIMIT
    """The most that the host takes in one injection."""
    caveat: Notice | None = None
    """A warning about the host, which is each session's first notice."""
    reports_session_start: bool = False
    """If not, the greeting and the start context come with the first prompt."""
    shows_status: bool = True
    """Whether the person sees a notice that is only a status, such as "Memory: no match"."""
    keeps_state: bool = True
    """Whether session state stays in memory from one event to the next."""
    captures_from_log: bool = False
    """Whether turns are captured from the session log at a stop, rather than from live events."""
    is_scripted: bool = False
    """Whether a program is known to drive the sessions, which a log may not show."""
    can_remind: bool = True
    """Whether a stop can prolong the turn with text that is not taken for the person's."""

    @classmethod
    def with_hooks(
        cls, adapter: HookAdapter, *, is_interactive: bool = False, is_scripted: bool = False
    ) -> "HostProfile":
        """Return the profile of a host with hooks, whose events may each come to a new process."""
        cap = adapter.cap
        return cls(
            adapter.host,
            is_interactive,
            Limit(bytes=cap.bytes, tokens=cap.tokens, code_units=cap.code_units),
            reports_session_start=True,
            shows_status=False,
            keeps_state=False,
            captures_from_log=not adapter.reports_replies,
            is_scripted=is_scripted,
            can_remind=not adapter.command_events,
        )

    def has_person(self, settings: Settings) -> bool:
        """Whether a person types the prompts. The `interactive` setting overrides the host."""
        return self.is_interactive if settings.interactive is None else settings.interactive
