"""The ASGI application: routes requests to views and actions, and maps errors to responses."""

import json
import re
from collections.abc import AsyncIterator, Generator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Self
from urllib.parse import quote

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
from afterword.records import now
from afterword.text.escaping import escape_controls
from afterword.web import actions, views
from afterword.web.auth import AuthMiddleware, PageCredentials
from afterword.web.i18n import localize_error
from afterword.web.params import RequestParams
from afterword.web.render import Renderer, language_of
from afterword.web.views.base import PageView, Values
from afterword.web.worker import HERE, LibraryWorker

MAX_REQUEST_BYTES = 1024 * 1024

_FIRST_VIEW = "home"
_SLOWEST_TO_COMPILE = "review"
_LINES_PER_CHUNK = 500
_MAX_NAME_CHARACTERS = 50
_STATUSES = {InvalidInput: 400, NotFound: 404, Refused: 409}


class Site:
    """The page's routes and workers. `app` is the ASGI application, behind authentication."""

    def __init__(self, library: Library, credentials: PageCredentials) -> None:
        self._library = library
        # Keyed by `is_slow`. Slow requests have their own worker, so they do not block the rest.
        self._workers = {False: LibraryWorker(library), True: LibraryWorker(library)}
        self._renderer = Renderer(credentials.root)
        routes = [
            Route("/", lambda _: RedirectResponse(f"{credentials.root}{HERE}/{_FIRST_VIEW}", 303)),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
            Route("/{project}/export", self._export),
            Route("/{project}/act/{name}", self._act, methods=["POST"]),
            Route("/{project}/{name}", self._view, methods=["GET", "POST"]),
        ]
        site = Starlette(routes=[Mount(credentials.root.rstrip("/"), routes=routes)])
        self.app = AuthMiddleware(site, credentials, self._forbidden_page)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers.values():
            worker.close()

    def warm_up(self) -> None:
        """Open the library and compile regexes and templates, so that the first views are fast."""
        worker = self._workers[False]

        def render() -> None:
            for name in (_FIRST_VIEW, _SLOWEST_TO_COMPILE):
                values = _template_values(
                    views.VIEWS[name], worker.library(HERE), RequestParams({})
                )
                self._renderer.precompile(name, values)

        # The first request reports the error.
        with suppress(AfterwordError):
            worker.run_blocking(render)

    async def _view(self, request: Request) -> Response:
        name, project = request.path_params["name"], request.path_params["project"]
        view = views.VIEWS.get(name)
        try:
            if view is None:
                raise NotFound("There is no such page.")
            worker, params = self._workers[view.is_slow], await _read_params(request)

            def render() -> str:
                return self._renderer.render(
                    request, name, _template_values(view, worker.library(project), params)
                )

            page = await worker.run(render)
            if view.preloads_model:
                worker.load_model(helper=self._workers[True])
            return HTMLResponse(page)
        except AfterwordError as error:
            return (self._error_page if not view or view.section else _error_json)(request, error)

    async def _act(self, request: Request) -> Response:
        action = actions.ACTIONS.get(request.path_params["name"])
        try:
            if action is None:
                raise NotFound("There is no such action.")
            worker, params = self._workers[action.is_slow], await _read_params(request)
            project = request.path_params["project"]
            return JSONResponse(
                await worker.run(lambda: action.execute(worker.library(project), params))
            )
        except AfterwordError as error:
            return _error_json(request, error)

    async def _export(self, request: Request) -> Response:
        """Stream the project's export to the browser, so that no plaintext copy is left on disk."""
        worker, project = LibraryWorker(self._library), request.path_params["project"]

        def read() -> Generator[bytes, None, None]:
            yield from worker.library(project).projects.export_lines()

        lines = read()

        async def next_chunk() -> bytes:
            return await worker.run(lambda: b"".join(islice(lines, _LINES_PER_CHUNK)))

        async def chunks(chunk: bytes) -> AsyncIterator[bytes]:
            try:
                while chunk:
                    yield chunk
                    chunk = await next_chunk()
            finally:
                worker.close(lines.close)

        try:
            name = await worker.run(lambda: worker.library(project).projects.display_name())
            first = await next_chunk()
        except AfterwordError as error:
            worker.close()
            return self._error_page(request, error)
        headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{_export_name(name)}"}
        return StreamingResponse(chunks(first), headers=headers, media_type="application/jsonl")

    def _error_page(self, request: Request, error: AfterwordError) -> Response:
        page = self._renderer.render(
            request, "failure", {"error": localize_error(error, language_of(request))}
        )
        return HTMLResponse(page, _http_status(error))

    def _forbidden_page(self, request: Request) -> Response:
        return HTMLResponse(self._renderer.render(request, "turned-away", {}), 403)


def _export_name(project: str) -> str:
    """Name an export for its project and time, percent-encoded."""
    words = "-".join(re.findall(r"\w+", project))[:_MAX_NAME_CHARACTERS]
    return quote(f"afterword-{words or 'export'}-{now().astimezone():%Y%m%d-%H%M%S}.jsonl")


def _template_values(view: PageView, library: Library, params: RequestParams) -> Values:
    values = view.load(library, params) | {"params": params, "section": view.section}
    if view.section:
        values["project_name"] = library.projects.display_name()
        values["waiting"] = library.browse.count_waiting()
    return values


async def _read_params(request: Request) -> RequestParams:
    """Parse a request's parameters: the JSON body of a POST, or else the query string."""
    if request.method != "POST":
        return RequestParams(request.query_params)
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
    return RequestParams(values)


def _error_json(request: Request, error: AfterwordError) -> Response:
    message = escape_controls(localize_error(error, language_of(request)))
    return JSONResponse(
        {"error": message, "outdated": isinstance(error, Outdated)}, _http_status(error)
    )


def _http_status(error: AfterwordError) -> int:
    return next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 503)
