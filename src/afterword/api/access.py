"""Access control for the API: a method refuses an agent unless it is declared open.

    class Sync(Facade):
        @open_to_agents
        def run(self) -> SyncResult: ...

        @person_only("stop sync")  # Only words the refusal. Without it, it is closed too.
        def stop(self) -> str | None: ...

On a property, the declaration goes below `@property`. What an agent may write through an open
method is decided in `memory/permissions.py`.
"""

from collections.abc import Callable
from functools import wraps
from types import FunctionType
from typing import Any, TypeVar

from afterword.host_specs.shell_caller import shell_caller
from afterword.memory.permissions import require_person
from afterword.runtime.workspace import Workspace

_GENERAL_ACTION = "do this"

_Method = TypeVar("_Method", bound=Callable[..., object])


def open_to_agents(method: _Method) -> _Method:
    """Declare that an agent may call this method."""
    vars(method)["is_open_to_agents"] = True
    return method


def person_only(action: str) -> Callable[[_Method], _Method]:
    """Name a closed method's action in its refusal. `action` completes "Only a person can"."""

    def declare(method: _Method) -> _Method:
        vars(method)["action"] = action
        return method

    return declare


def require_person_shell(action: str) -> None:
    """Raise Refused if an agent started this process. For commands that open no library."""
    require_person(shell_caller("shell"), action)


class Facade:
    """The base of every API class. It closes each public method and property that is not open."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def __init_subclass__(cls) -> None:
        for name, member in list(vars(cls).items()):
            if name.startswith("_"):
                continue
            if isinstance(member, FunctionType):
                setattr(cls, name, _checked(member))
            elif isinstance(member, property) and member.fget and not member.fset:
                setattr(cls, name, property(_checked(member.fget)))
            else:
                # A static method, for example, has no caller to check.
                raise TypeError(f"{cls.__name__}.{name} must be a method or a read-only property.")


def _checked(method: Callable[..., Any]) -> Callable[..., Any]:
    """Return `method` itself if it is open, or else a wrapper that refuses an agent."""
    if getattr(method, "is_open_to_agents", False):
        return method
    action = getattr(method, "action", _GENERAL_ACTION)

    @wraps(method)
    def checked(self: Facade, /, *args: object, **kwargs: object) -> object:
        require_person(self._workspace.caller, action)
        return method(self, *args, **kwargs)

    return checked
