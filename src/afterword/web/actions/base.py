"""What an action is, and what several of them share."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

from afterword.api.library import Library
from afterword.web.params import RequestParams
from afterword.web.params import required as required


@dataclass(frozen=True)
class ActionResult:
    """The result of an action, sent to the browser as JSON."""

    go: str | None = None
    """The view to navigate to, or None to stay."""
    note: str = ""
    undo: list[dict[str, str]] = field(default_factory=list)
    """The parameters of the `undo` actions that revert it."""


@dataclass(frozen=True)
class PageAction:
    """An action's handler, with what is needed to schedule and undo it."""

    run: Callable[[Library, RequestParams], object]
    id_params: tuple[str, ...] = ()
    """The parameters with the ids of the memories that it may change, besides a selection."""
    is_slow: bool = False

    def execute(self, library: Library, params: RequestParams) -> dict[str, Any]:
        """Run the handler against the revisions that the form showed, and collect undo steps."""
        record_ids = [*(params[x] for x in self.id_params), *params.selected]
        before = {record: library.last_change(record) for record in record_ids}
        with library.as_shown(params.shown_revisions):
            result = self.run(library, params)
        done = result if isinstance(result, ActionResult) else ActionResult()
        for record, earlier in before.items():
            # An action that changed nothing must not offer to undo the change before it.
            if not done.undo and (latest := library.last_change(record)) and latest != earlier:
                done.undo.append({"id": record, "change": latest.change})
        return asdict(done) | {"waiting": library.browse.count_waiting()}
