"""Checks each layer by using it."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from afterword.errors import InvalidInput, LibraryDamaged, LibraryError, UnsafePath
from afterword.runtime import Runtime, Workspace
from afterword.text.display import counted
from afterword.upkeep.status import NOT_CREATED, model_status

HEALTHY_STATES = ("ok", "off", "not installed", "unsupported", "not connected", NOT_CREATED)
"""The states in which nothing is broken, though something may not be set up."""


@dataclass(frozen=True)
class Check:
    name: str
    state: str
    detail: str
    """What was found and, if it is a fault, the remedy."""

    @property
    def is_healthy(self) -> bool:
        return self.state in HEALTHY_STATES


def examine(workspace: Workspace) -> list[Check]:
    runtime = workspace.runtime
    try:
        runtime.layers()
    except InvalidInput as error:
        return [Check("settings", "corrupt", str(error))]
    checks = [Check("settings", "ok", str(runtime.locations.settings))]
    for name, check in _LIBRARY_CHECKS.items():
        try:
            if not runtime.database.exists():
                checks.append(Check(name, NOT_CREATED, "The first write creates it."))
                break
            checks.append(Check(name, "ok", check(runtime)))
        except LibraryError as error:
            # The later checks would only repeat this fault.
            checks.append(Check(name, error.state, str(error)))
            break
    return [*checks, _check_model(runtime, all(check.state == "ok" for check in checks))]


def _check_integrity(runtime: Runtime) -> str:
    with runtime.database.reading() as tables:
        tables.check_integrity()
    return f"{runtime.locations.library}: every page and index reads back."


def _check_log(runtime: Runtime) -> str:
    with runtime.database.reading() as tables:
        if altered := tables.log.first_altered():
            raise LibraryDamaged(
                f"A revision of {altered} was altered or removed outside Afterword. "
                "Restore the library from a copy."
            )
    return "The hash chain holds."


def _check_ledger(runtime: Runtime) -> str:
    with runtime.database.reading() as tables:
        if altered := tables.ledger.first_altered():
            raise LibraryDamaged(
                f"The evidence ledger's {altered} was altered or removed outside Afterword. "
                "Restore the library from a copy."
            )
        for raw in tables.exhibits.raw():
            for _ in tables.exhibits.content(raw):
                pass
        gaps = len(tables.exhibits.gaps())
    return "The hash chain holds." + f" `afterword gaps` lists {counted(gaps, 'gap')}." * (gaps > 0)


def _check_key(runtime: Runtime) -> str:
    key = runtime.locations.key
    if os.name == "posix" and key.stat().st_mode & 0o077:
        raise UnsafePath(f"Other users may read {key}. Give it mode 600 with chmod.")
    return f"{key} opens the library."


def _check_model(runtime: Runtime, library_is_sound: bool) -> Check:
    status, meaning = model_status(runtime), runtime.meaning()
    if meaning is None:
        return Check("model", status.state, status.detail)
    if meaning.embed("Does the model answer?") is None:
        return Check("model", "unavailable", meaning.fault or "The model is still loading.")
    detail = f"{status.name} answers."
    if library_is_sound:
        with runtime.database.reading() as tables:
            if backlog := meaning.backlog(tables):
                waiting = counted(backlog, "record has", "records have")
                detail += f" {waiting} no vector of it yet; `afterword model install` adds them."
    return Check("model", "ok", detail)


_LIBRARY_CHECKS: dict[str, Callable[[Runtime], str]] = {
    "library": _check_integrity,
    "revisions": _check_log,
    "ledger": _check_ledger,
    "key": _check_key,
}
