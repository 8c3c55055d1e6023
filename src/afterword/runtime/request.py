"""What one request reads only once: the settings, and the project location of each directory.

A request is a host's event or tool call, a page request, or a call of the API. All of it sees
the same settings, and the next one sees any edit. Outside a request nothing is kept.

Each transaction sees the project, and its own settings, as they were committed before it began.
Only `Workspace.settings` keeps its answer, for decisions that need no transaction.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, ParamSpec, Protocol, TypeVar

from afterword.settings import Settings, SettingsLayers
from afterword.store.projects.locate import ProjectLocation

if TYPE_CHECKING:
    from afterword.runtime.resources import Runtime


@dataclass
class RequestSnapshot:
    """What the current request has read so far. It fills on first use, since that can fail."""

    layers: SettingsLayers | None = None
    locations: dict[Path, ProjectLocation] = field(default_factory=dict)
    embedder_found_under: SettingsLayers | None = None
    """The settings under which this request has already found the model."""
    project_settings: tuple[object, Settings] | None = None
    """The latest answer of `Workspace.settings`, after what it depends on."""


class _HasRuntime(Protocol):
    _runtime: "Runtime"


_Self = TypeVar("_Self", bound=_HasRuntime)
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def one_request(
    method: Callable[Concatenate[_Self, _Arguments], _Result],
) -> Callable[Concatenate[_Self, _Arguments], _Result]:
    """Run each call of a method inside `self._runtime.request()`."""

    @wraps(method)
    def in_request(self: _Self, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        with self._runtime.request():
            return method(self, *args, **kwargs)

    return in_request
