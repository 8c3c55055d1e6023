"""Routes a request to its view or action, and an error to an answer that names it."""

import json
from collections.abc import AsyncIterator, Generator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Self

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import (
    HTMLResponse,
    JSONResponse,
    RedirectResponse,
    Response,
    StreamingResponse,
)
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from afterword.api.library import Library
from afterword.errors import AfterwordError, InvalidInput, NotFound, Outdated, Refused, TooLong
from afterword.importers.native.jsonl import PROJECT_COPY, export_lines
from afterword.projects import manage
from afterword.runtime import Workspace
from afterword.text.display import visible
from afterword.web import actions, views
from afterword.web.auth import Gate, Pass
from afterword.web.i18n import explained
from afterword.web.params import Given
from afterword.web.render import Renderer, language_of
from afterword.web.worker import HERE, Desk

MAX_REQUEST_BYTES = 1024 * 1024

_FIRST_VIEW = "review"
_LINES_PER_CHUNK = 500
_STATUSES = {InvalidInput: 400, NotFound: 404, Refused: 409}


class Site:
    def __init__(self, workspace: Workspace, entry: Pass) -> None:
        self._workspace = workspace
        # What can take seconds has its own desk, so that the other views do not wait behind it.
        self._desks = {False: Desk(workspace), True: Desk(workspace)}
        self._renderer = Renderer(entry.root)
        routes = [
            Route("/", lambda _: RedirectResponse(f"{entry.root}{HERE}/{_FIRST_VIEW}", 303)),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
            Route("/{project}/export", self._export),
            Route("/{project}/act/{name}", self._act, methods=["POST"]),
            Route("/{project}/{name}", self._view, methods=["GET", "POST"]),
        ]
        site = Starlette(routes=[Mount(entry.root.rstrip("/"), routes=routes)])
        self.app = Gate(site, entry, self._turned_away)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for desk in self._desks.values():
            desk.close()

    def rehearse(self) -> None:
        """Pay now for what the first view would wait for: the library, patterns and templates."""
        desk = self._desks[False]

        def render() -> None:
            values = _values(views.VIEWS[_FIRST_VIEW], desk.library(HERE), Given({}))
            self._renderer.rehearse(_FIRST_VIEW, values)

        # The view itself will say what is wrong.
        with suppress(AfterwordError):
            desk.wait_for(render)

    async def _view(self, request: Request) -> Response:
        name, project = request.path_params["name"], request.path_params["project"]
        view = views.VIEWS.get(name)
        try:
            if view is None:
                raise NotFound("There is no such page.")
            desk, given = self._desks[view.is_slow], await _given(request)

            def render() -> str:
                return self._renderer.render(
                    request, name, _values(view, desk.library(project), given)
                )

            page = await desk.run(render)
            if view.leads_to_search:
                desk.load_model(helper=self._desks[True])
            return HTMLResponse(page)
        except AfterwordError as error:
            return (self._failure if not view or view.section else _refusal)(request, error)

    async def _act(self, request: Request) -> Response:
        action = actions.ACTIONS.get(request.path_params["name"])
        try:
            if action is None:
                raise NotFound("There is no such action.")
            desk, given = self._desks[action.is_slow], await _given(request)
            project = request.path_params["project"]
            return JSONResponse(await desk.run(lambda: action.do(desk.library(project), given)))
        except AfterwordError as error:
            return _refusal(request, error)

    async def _export(self, request: Request) -> Response:
        """Straight to the browser, so that no plain copy is left anywhere else."""
        desk = Desk(self._workspace)

        def read() -> Generator[bytes, None, None]:
            workspace = desk.library(request.path_params["project"]).workspace
            yield from export_lines(workspace, PROJECT_COPY)

        lines = read()

        async def next_chunk() -> bytes:
            return await desk.run(lambda: b"".join(islice(lines, _LINES_PER_CHUNK)))

        async def chunks(chunk: bytes) -> AsyncIterator[bytes]:
            try:
                while chunk:
                    yield chunk
                    chunk = await next_chunk()
            finally:
                desk.close(lines.close)

        try:
            first = await next_chunk()
        except AfterwordError as error:
            desk.close()
            return self._failure(request, error)
        naming = {"Content-Disposition": 'attachment; filename="afterword-export.jsonl"'}
        return StreamingResponse(chunks(first), headers=naming, media_type="application/jsonl")

    def _failure(self, request: Request, error: AfterwordError) -> Response:
        page = self._renderer.render(
            request, "failure", {"error": explained(error, language_of(request))}
        )
        return HTMLResponse(page, _status(error))

    def _turned_away(self, request: Request) -> Response:
        return HTMLResponse(self._renderer.render(request, "turned-away", {}), 403)


def _values(view: views.View, library: Library, given: Given) -> views.Values:
    values = view.look(library, given) | {"given": given, "section": view.section}
    if view.section:
        values["project_name"] = manage.name_of(library.workspace)
        values["waiting"] = library.browse.count_waiting()
    return values


async def _given(request: Request) -> Given:
    if request.method != "POST":
        return Given(request.query_params)
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > MAX_REQUEST_BYTES:
            raise TooLong("That is more than 1 MiB of text. Shorten it.")
    try:
        values = json.loads(body)
    except (ValueError, RecursionError):
        values = None
    if not isinstance(values, dict):
        raise InvalidInput("The request is not a JSON object.")
    return Given(values)


def _refusal(request: Request, error: AfterwordError) -> Response:
    message = visible(explained(error, language_of(request)))
    return JSONResponse({"error": message, "outdated": isinstance(error, Outdated)}, _status(error))


def _status(error: AfterwordError) -> int:
    return next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 503)
