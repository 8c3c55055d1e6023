"""Answers the Settings section's requests, as the person, in a process that serves no turn."""

import base64
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import Any

from afterword.api.library import Library
from afterword.errors import AfterwordError, HostError, NotFound
from afterword.hosts.dsh.manifest import PROTOCOL
from afterword.hosts.dsh.params import HOST, Params, settings_of
from afterword.hosts.dsh.settings_panel_views import VIEWS
from afterword.importers.native.jsonl import PROJECT_COPY, export_lines
from afterword.projects import manage
from afterword.runtime import Runtime, Workspace, require_person, shell_caller
from afterword.store.projects.detection import NOWHERE
from afterword.text.display import for_browser, visible
from afterword.web.actions import ACTIONS
from afterword.web.i18n import kind_of
from afterword.web.params import Given

_CHUNK_BYTES = 256 * 1024

Result = dict[str, Any]


class Section:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._caller = shell_caller(HOST)
        self._export: Generator[bytes, None, None] | None = None
        self._unsent = bytearray()

    def handle(self, request_id: object, method: str, params: Params) -> Result:
        """The library's refusals are results, so that the shim can tell them from its faults."""
        require_person(self._caller, "use the Settings section")
        if method == "section":
            return self._open(params)
        try:
            return {"value": self._answer(method, params)}
        except AfterwordError as error:
            return {"refusal": visible(str(error)), "kind": kind_of(error)}

    def after_reply(self, method: str) -> None:
        """Unlike the engine, it does nothing that it was not asked for."""

    def close(self) -> None:
        if self._export is not None:
            self._export.close()

    def _open(self, params: Params) -> Result:
        if params.get("protocol") != PROTOCOL:
            raise HostError(
                "The plugin is from another release. Run `afterword install dsh` again."
            )
        self._runtime.host_settings = settings_of(params)
        return {}

    def _answer(self, method: str, params: Params) -> object:
        if method == "more":
            return self._next_chunk()
        library, given = self._library(Given(params["scope"])), Given(params["given"])
        match method:
            case "view":
                return _spelled_out(VIEWS[params["name"]](library, given))
            case "act":
                return _spelled_out(_act(library, params["name"], given))
            case "export":
                self._export = export_lines(library.workspace, PROJECT_COPY)
                return self._next_chunk()
        raise ValueError(method)

    def _library(self, scope: Given) -> Library:
        """Of the project that the person picked, or else of the open session's folder."""
        workspace = Workspace(self._runtime, Path.home(), self._caller, NOWHERE)
        if (folder := Path(scope["folder"])).is_absolute():
            workspace = replace(workspace, cwd=folder, at=None)
        if scope["project"]:
            workspace = manage.by_id(workspace, scope["project"])
        return Library(workspace)

    def _next_chunk(self) -> str:
        """In Base64, since a chunk can end inside a character. An empty one is the last."""
        while len(self._unsent) < _CHUNK_BYTES and (line := next(self._export or iter(()), b"")):
            self._unsent += line
        chunk = self._unsent[:_CHUNK_BYTES]
        del self._unsent[:_CHUNK_BYTES]
        return base64.b64encode(chunk).decode()


def _act(library: Library, name: str, given: Given) -> Result:
    if library.workspace.at is NOWHERE:
        raise NotFound("No project is chosen. Open a session, or pick a project.")
    done = ACTIONS[name].do(library, given)
    remnants = library.remnants() if name == "delete" else []
    return {"note": done["note"], "undo": done["undo"], "remnants": [x.place for x in remnants]}


def _spelled_out(value: object) -> object:
    if isinstance(value, str):
        return for_browser(value)
    if isinstance(value, dict):
        return {name: _spelled_out(each) for name, each in value.items()}
    return [_spelled_out(each) for each in value] if isinstance(value, list | tuple) else value
