"""Builds the relay's FastAPI app, and serves it with Uvicorn."""

import logging
import socket
from html import escape
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from sqlalchemy import Engine, exc, select
from starlette.requests import ClientDisconnect

from afterword.relay import routes, tables
from afterword.relay.accounts import Accounts
from afterword.relay.blobs import BlobStore
from afterword.relay.body_limits import BodyLimitMiddleware
from afterword.relay.errors import Refusal, SetupError
from afterword.relay.policy import Policy

_MAX_CONNECTIONS = 1000
_SHUTDOWN_SECONDS = 10
_log = logging.getLogger(__name__)


def create_app(engine: Engine, policy: Policy) -> FastAPI:
    # FastAPI's own docs pages load scripts from other sites.
    app = FastAPI(
        title="Afterword relay",
        version="1",
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        # Its spans and logs could contain a request's data.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_middleware(BodyLimitMiddleware, seconds=policy.body_seconds)
    app.include_router(routes.router(Accounts(engine, policy), BlobStore(engine, policy)))
    app.exception_handler(Refusal)(_handle_refusal)
    app.exception_handler(RequestValidationError)(_handle_invalid_request)
    app.exception_handler(ClientDisconnect)(_handle_disconnect)
    for failure in (exc.DBAPIError, exc.TimeoutError):
        app.exception_handler(failure)(_handle_database_error)

    @app.get("/health")
    def health() -> dict[str, str]:
        """200 if this replica reaches the database, and else 503."""
        with engine.begin() as connection:
            connection.execute(select(tables.accounts.c.name).limit(1))
        return {"status": "ok"}

    @app.get("/docs", include_in_schema=False)
    def docs() -> HTMLResponse:
        headers = {"Content-Security-Policy": "default-src 'none'"}
        return HTMLResponse(_docs_page(app.openapi()), headers=headers)

    return app


def listen(host: str, port: int) -> socket.socket:
    """Open the listening socket. Raises SetupError."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=_MAX_CONNECTIONS)
    except OSError as error:
        raise SetupError(
            f"The relay cannot listen on {host}, port {port}: {error.strerror}. "
            "Choose another --host or --port."
        ) from error
    # asyncio sets this only on sockets that it made, and without it replies wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def create_server(app: FastAPI, proxies: list[str]) -> uvicorn.Server:
    """Create the Uvicorn server. `proxies` are the addresses whose X-Forwarded-For is trusted."""
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
        lifespan="off",
        forwarded_allow_ips=proxies,
        limit_concurrency=_MAX_CONNECTIONS,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    return uvicorn.Server(config)


async def _handle_refusal(_request: Request, refusal: Refusal) -> Response:
    headers = {"WWW-Authenticate": "Bearer"} if refusal.status == 401 else {}
    if refusal.retry_after is not None:
        headers["Retry-After"] = str(refusal.retry_after)
    return JSONResponse({"detail": str(refusal)}, refusal.status, headers)


async def _handle_invalid_request(_request: Request, error: RequestValidationError) -> Response:
    """Report a validation error. FastAPI's own response repeats the input, even a password."""
    causes = {each["loc"][-1]: each["msg"] for each in error.errors()}
    if "account" in causes:
        causes["account"] = "Use up to 64 letters, digits and _.@+-, a letter or digit first"
    problems = (f"The {field} is not valid. {cause}." for field, cause in causes.items())
    return JSONResponse({"detail": " ".join(problems)}, 422)


async def _handle_disconnect(_request: Request, _error: ClientDisconnect) -> Response:
    return Response(status_code=400)


async def _handle_database_error(_request: Request, error: exc.SQLAlchemyError) -> Response:
    _log.error("The database failed: %s", error)
    return JSONResponse({"detail": "The relay cannot use its database. Try again later."}, 503)


def _docs_page(description: dict[str, Any]) -> str:
    entries = "".join(
        f"<dt><code>{method.upper()} {escape(path)}</code>"
        f"{' (needs a bearer token)' if 'security' in operation else ''}</dt>"
        f"<dd><p>{escape(operation['description'])}</p></dd>"
        for path, methods in description["paths"].items()
        for method, operation in methods.items()
    )
    return (
        '<!doctype html><html lang="en"><title>Afterword relay</title><h1>Afterword relay</h1>'
        f'<p>The schemas are in <a href="openapi.json">openapi.json</a>.</p><dl>{entries}</dl>'
    )
