"""An injection: the notices and hits for one model request, and the budget that they share."""

from collections.abc import Sequence
from copy import deepcopy

from afterword.agent.activity import Activity
from afterword.agent.inputs import Session
from afterword.agent.notices import Notice, join_notices
from afterword.agent.session_state import PersistedSessionState
from afterword.agent.usage_recorder import HitSources, hit_sources
from afterword.recall.pinned import OVER_BUDGET
from afterword.recall.token_budget import Budget, Limit
from afterword.records import Context, Hit

TYPICAL_SESSION_PROMPTS = 8
"""The session length, in prompts, that the `session_tokens` budget is sized for."""


class Injection:
    """What is added to the next model request. It counts as shown once it is delivered."""

    def __init__(self, session: Session, persisted: PersistedSessionState, cap: Limit) -> None:
        self.session = session
        self.persisted = deepcopy(persisted)
        """The session's state as it will be after delivery."""
        self.cap = cap
        self.notices: list[Notice] = []
        self.hits: list[Hit] = []
        self.sources: HitSources = {}
        self.triggers: dict[str, str] = {}
        """The trigger at which each hit came, by id."""
        self.fired: list[tuple[str, Context]] = []
        """Each trigger that was fired, other than `prompt`, with what it found."""
        self.saves: list[Activity] = []
        """What became of each fact that the person asked to have remembered."""

    @property
    def text(self) -> str:
        return join_notices(self.notices)

    @property
    def recalled(self) -> list[Hit]:
        """The hits that a trigger found. Pins and rules are last, since each session has them."""
        found = (hit for hit in self.hits if hit.id in self.triggers)
        return sorted(found, key=lambda hit: "standing" in self.sources.get(hit.id, ()))

    @property
    def has_team_rule(self) -> bool:
        return any(hit.kind == "rule" and hit.trust == "external" for hit in self.hits)

    def add(
        self, notice: Notice, hits: Sequence[Hit] = (), sources: HitSources | None = None
    ) -> None:
        """Add a notice, with the hits that it shows."""
        self.notices.append(notice)
        self.hits += hits
        self.sources |= sources or {}
        self.persisted.record_shown(hits, self.sources, notice.text)

    def add_recall(self, notice: Notice, context: Context, trigger: str) -> None:
        """Add the notice that shows `context`, which the trigger found."""
        self.triggers |= {hit.id: trigger for hit in context.hits}
        self.add(notice, context.hits, hit_sources(context))
        if context.warning:
            self.persisted.shown[OVER_BUDGET] = context.warning

    def budget(self, session_tokens: int) -> Budget:
        """Return what remains of the host's cap and of the session's tokens."""
        allowance = session_tokens * max(1, self.persisted.prompts / TYPICAL_SESSION_PROMPTS)
        return Budget(self.cap.minus(self.text), allowance - self.persisted.tokens)
