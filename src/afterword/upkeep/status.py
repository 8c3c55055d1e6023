"""A quick account of the library, the project and the model."""

from dataclasses import dataclass, replace
from typing import Literal

from afterword.errors import LibraryError
from afterword.recall.encoder import runtime_available
from afterword.runtime import NO_MODEL, Runtime, Workspace

NOT_CREATED = "not created"

ModelState = Literal["ok", "off", "not installed", "unsupported"]

_MODEL_DETAILS: dict[ModelState, str] = {
    "ok": "Recall is by keyword and by meaning.",
    "off": 'Recall is by keyword only, because the setting `model` is "none".',
    "not installed": "Recall is by keyword only. `afterword model install` adds recall by meaning.",
    "unsupported": "Recall is by keyword only, because this Python has no onnxruntime.",
}


@dataclass(frozen=True)
class ModelStatus:
    name: str
    state: ModelState
    detail: str


@dataclass(frozen=True, kw_only=True)
class Status:
    library: str
    state: str
    """`ok`, `not created`, or the state of a LibraryError, whose message is then in `fault`."""
    fault: str | None = None
    project: str
    mode: str
    strict: bool
    acting_as: str
    model: ModelStatus
    memories: int = 0
    pending: int = 0
    messages: int = 0
    unembedded: int = 0
    """Records that are found by keyword only, until they have a vector of the current model."""


def model_status(runtime: Runtime) -> ModelStatus:
    name = runtime.layers().resolve().model
    state: ModelState = "ok" if runtime.meaning() else "not installed"
    if name.lower() == NO_MODEL:
        state = "off"
    elif not runtime_available():
        state = "unsupported"
    return ModelStatus(name, state, _MODEL_DETAILS[state])


def report(workspace: Workspace) -> Status:
    runtime = workspace.runtime
    layers = runtime.layers()
    status = Status(
        library=str(runtime.locations.library),
        state=NOT_CREATED,
        project=workspace.place(layers).name,
        mode=layers.resolve().mode,
        strict=layers.resolve().strict,
        acting_as=workspace.caller.author,
        model=model_status(runtime),
    )
    try:
        if not runtime.database.exists():
            return status
        with workspace.inspecting() as access:
            tables, view, meaning = access.tables, access.whole_project, runtime.meaning()
            return replace(
                status,
                state="ok",
                project=(view.project and tables.projects.name(view.project)) or status.project,
                mode=access.settings.mode,
                strict=access.settings.strict,
                memories=tables.memories.count_recallable(view),
                pending=tables.memories.count_awaiting_review(view),
                messages=tables.messages.count(view),
                unembedded=meaning.backlog(tables) if meaning else 0,
            )
    except LibraryError as error:
        return replace(status, state=error.state, fault=str(error))
