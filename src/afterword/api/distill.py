"""The API for having the person's model take notes from past sessions."""

from afterword.api.access import Facade
from afterword.distill import past
from afterword.distill.distiller import Distiller
from afterword.distill.past import DistillPlan as DistillPlan
from afterword.distill.past import DistillReport as DistillReport
from afterword.records import Progress


class Distill(Facade):
    """Distills past sessions, whether or not `distill` is on. For a person only."""

    def plan(
        self,
        *,
        all_projects: bool = False,
        last: int | None = None,
        progress: Progress | None = None,
    ) -> DistillPlan:
        """Say what would be sent for the `last` sessions that have no notes, and send nothing."""
        with self._workspace.read_unchecked() as txn:
            project = txn.view.project
        if not (project or all_projects):
            return DistillPlan()
        return past.plan(self._workspace.runtime, None if all_projects else project, last, progress)

    def run(
        self, plan: DistillPlan, *, is_limited: bool = True, progress: Progress | None = None
    ) -> DistillReport:
        """Send the plan's requests, within the daily limit if `is_limited`.

        An interrupt or a model's failure is in the report, and is not raised.
        """
        if not plan.requests:
            return DistillReport()
        with self._workspace.read_unchecked() as txn:
            projects = {*(x.project for x in plan.sessions), *plan.trigger_origins}
            folder = txn.view.worktree.root if txn.view.worktree else self._workspace.cwd
            is_here = projects <= {txn.view.project}
        runtime = self._workspace.runtime
        distiller = Distiller(runtime, folder if is_here else None, is_limited=is_limited)
        return past.run(distiller, plan, progress)
