"""Back end of the Harness's Settings section. It acts as the person, in a process of its own."""

import base64
from collections.abc import Generator
from pathlib import Path
from typing import Any

from afterword.agent.activity import in_second_person
from afterword.api.access import require_person_shell
from afterword.api.connection import connect
from afterword.api.library import Library
from afterword.errors import AfterwordError, HostError, NotFound
from afterword.host_specs.dsh import HOST
from afterword.hosts.dsh.manifest import PROTOCOL
from afterword.hosts.dsh.params import Params, settings_of
from afterword.hosts.dsh.settings_panel_views import VIEWS
from afterword.text.escaping import escape_controls, escape_for_browser
from afterword.web.actions import ACTIONS
from afterword.web.i18n import error_kind
from afterword.web.params import RequestParams

_CHUNK_BYTES = 256 * 1024

Result = dict[str, Any]


class SettingsPanel:
    """Handles the Settings section's requests. Its process serves no turns."""

    def __init__(self) -> None:
        self._connection = connect(HOST)
        self._export: Generator[bytes, None, None] | None = None
        self._unsent = bytearray()

    def handle(self, request_id: object, method: str, params: Params) -> Result:
        """Dispatch one request.

        Library errors are returned as results, so that the shim can tell them from process
        failures.
        """
        require_person_shell("use the Settings section")
        if method == "section":
            return self._open(params)
        try:
            with self._connection.request():
                return {"value": self._answer(method, params)}
        except AfterwordError as error:
            return {
                "refusal": escape_controls(in_second_person(str(error))),
                "kind": error_kind(error),
            }

    def after_reply(self, method: str) -> None:
        """Do nothing: unlike the engine, this has no background work."""

    def close(self) -> None:
        if self._export is not None:
            self._export.close()
        self._connection.close()

    def _open(self, params: Params) -> Result:
        if params.get("protocol") != PROTOCOL:
            raise HostError(
                "The plugin is from another release. Run `afterword install dsh` again."
            )
        self._connection.use_host_settings(settings_of(params))
        return {}

    def _answer(self, method: str, params: Params) -> object:
        if method == "more":
            return self._next_chunk()
        library, arguments = (
            self._library(RequestParams(params["scope"])),
            RequestParams(params["given"]),
        )
        match method:
            case "view":
                return _escape_for_browser(VIEWS[params["name"]](library, arguments))
            case "act":
                return _escape_for_browser(_act(library, params["name"], arguments))
            case "export":
                self._export = library.projects.export_lines()
                return self._next_chunk()
        raise ValueError(method)

    def _library(self, scope: RequestParams) -> Library:
        """Open the project that the person picked, or else that of the open session's folder."""
        folder = Path(scope["folder"])
        return self._connection.library(
            scope["project"] or None, folder=folder if folder.is_absolute() else None
        )

    def _next_chunk(self) -> str:
        """Return the export's next chunk, or an empty one at the end.

        It is Base64, since a chunk can end inside a character.
        """
        while len(self._unsent) < _CHUNK_BYTES and (line := next(self._export or iter(()), b"")):
            self._unsent += line
        chunk = self._unsent[:_CHUNK_BYTES]
        del self._unsent[:_CHUNK_BYTES]
        return base64.b64encode(chunk).decode()


def _act(library: Library, name: str, arguments: RequestParams) -> Result:
    if not library.projects.is_chosen():
        raise NotFound("No project is chosen. Open a session, or pick a project.")
    result = ACTIONS[name].execute(library, arguments)
    remaining_copies = library.remnants() if name == "delete" else []
    return {
        "note": result["note"],
        "undo": result["undo"],
        "remnants": [x.place for x in remaining_copies],
    }


def _escape_for_browser(value: object) -> object:
    """Make hidden characters visible in every string of a JSON-like value."""
    if isinstance(value, str):
        return escape_for_browser(value)
    if isinstance(value, dict):
        return {name: _escape_for_browser(each) for name, each in value.items()}
    return (
        [_escape_for_browser(each) for each in value] if isinstance(value, list | tuple) else value
    )
