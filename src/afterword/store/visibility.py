"""Which records are visible to a caller, as SQL conditions and their bindings."""

import json
from dataclasses import dataclass

from afterword.git.worktree import Worktree
from afterword.records import HOLD_TIME, Memory, Record, Scope, now

IN_SCOPE = """(project = :project AND (task IS NULL OR task = :task OR :all_tasks)
               OR project IS NULL AND :personal)"""
IS_LIVE = "(state = 'live' OR state = 'held' AND created <= :held_before)"
IS_CURRENT = f"{IS_LIVE} AND (expires IS NULL OR expires > :now)"
IS_ACTIVE = f"{IN_SCOPE} AND {IS_CURRENT} AND trust != 'pending'"
IS_RETIRED = f"(state IN ('superseded', 'forgotten', 'rejected') OR {IS_LIVE} AND expires <= :now)"
# A candidate that expired or was withdrawn unreviewed never was a memory.
IS_RETIRED_MEMORY = f"""{IN_SCOPE} AND {IS_RETIRED} AND (trust != 'pending' OR state = 'rejected'
                        OR (SELECT body ->> 'score' IS NULL FROM bodies WHERE n = head))"""
IS_NOT_OVERRIDDEN = f"""(project NOT NULL OR doc NOT IN (
    SELECT doc FROM memories WHERE +doc NOT NULL AND id IN (
        SELECT value FROM memories INDEXED BY memories_overriding, json_each(overrides)
        WHERE overrides IS NOT NULL AND project = :project AND {IS_CURRENT}
        AND (task IS NULL OR task = :task OR :all_tasks) AND trust = 'confirmed')))"""
"""False for a personal memory that a memory of this project overrides."""
_IS_NOT_OUTDATED = """(:outdated IS NULL OR doc NOT IN (
    SELECT doc FROM memories WHERE +doc NOT NULL AND id IN (
        SELECT value FROM json_each(:outdated))))"""
IS_RECALLABLE = f"""{IN_SCOPE} AND {IS_CURRENT} AND {IS_NOT_OVERRIDDEN} AND {_IS_NOT_OUTDATED}
                    AND (trust = 'confirmed' OR trust = 'agent' AND NOT :strict)"""


@dataclass(frozen=True)
class Visibility:
    """A caller's project, task and filters.

    `project` is None if the library has no project for the working directory yet.
    """

    project: str | None
    task: str | None = None
    strict: bool = False
    only: Scope | None = None
    all_tasks: bool = False
    pages: bool = True
    """False while the wiki's passages could not be brought up to date."""
    session: str | None = None
    visible_since: float = 0.0
    """Messages of `session` since this time are in the model's context, so recall skips them."""
    worktree: Worktree | None = None
    """Where the project's files are, if the caller is in a folder of it."""
    outdated: tuple[str, ...] = ()
    """The memories that a teammate has since corrected or revoked. They are not recalled."""
    competing: tuple[str, ...] = ()
    """Those that were also changed here."""

    @property
    def bindings(self) -> dict[str, str | float | None]:
        """The values of the parameters in this module's SQL conditions."""
        moment = now()
        return {
            "project": None if self.only is Scope.PERSONAL else self.project,
            "personal": self.only is not Scope.PROJECT,
            "task": self.task,
            "all_tasks": self.all_tasks,
            "session": self.session,
            "visible_since": self.visible_since,
            "strict": self.strict,
            "outdated": json.dumps(self.outdated) if self.outdated else None,
            "now": moment.timestamp(),
            "held_before": (moment - HOLD_TIME).timestamp(),
        }

    def is_current(self, memory: Memory) -> bool:
        """Whether no teammate has changed the memory in a way that the person has not seen."""
        return memory.id not in self.outdated and memory.id not in self.competing

    def covers(self, record: Record) -> bool:
        """Whether the record is personal, or in this project and task."""
        if record.project is None:
            return True
        task = record.task if isinstance(record, Memory) else None
        return record.project == self.project and (self.all_tasks or task in (None, self.task))
