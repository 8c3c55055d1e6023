"""The `relay` commands: run a relay server, or manage this device's login to one."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from afterword.api.access import require_person_shell
from afterword.cli.common import AsJson, read_secret
from afterword.cli.output import print_json, print_table, say, warn
from afterword.errors import InvalidInput, SyncError
from afterword.locations import Locations
from afterword.relay.errors import SetupError
from afterword.relay.policy import INVITATION_DAYS, Policy

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from afterword.api.relay_logins import RelayLogin, RelayLogins


commands = typer.Typer(help="Run a relay for sync, or log in to one.", no_args_is_help=True)

_RELAY_DEPENDENCIES = ("alembic", "fastapi", "psycopg", "sqlalchemy", "uvicorn")

Url = Annotated[str, typer.Argument(metavar="URL", help="The relay. HTTPS, except on loopback.")]
Account = Annotated[
    str, typer.Argument(metavar="ACCOUNT", help="Its name: letters, digits and _.@+-")
]
UrlOption = Annotated[
    str | None, typer.Option("--url", help="Which relay, if you are logged in to several.")
]
DeviceName = Annotated[
    str | None, typer.Option("--name", help="This device's name. Default: its host name.")
]
Database = Annotated[
    str | None,
    typer.Option(
        envvar="AFTERWORD_RELAY_DATABASE",
        help="A PostgreSQL URL or a SQLite file. Default: relay/relay.db in the data folder.",
    ),
]


@commands.command()
def serve(
    database: Database = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free port.")] = 8750,
    open_registration: Annotated[
        bool, typer.Option("--open-registration", help="Need no invitation.")
    ] = False,
    quota_mib: Annotated[int, typer.Option(min=1, help="Storage for each account.")] = (
        Policy.quota_bytes // 2**20
    ),
    requests_per_minute: Annotated[int, typer.Option(min=1, help="For each account.")] = (
        Policy.requests_per_minute
    ),
    proxy: Annotated[
        list[str] | None,
        typer.Option(help="An address whose X-Forwarded-For is believed. Repeatable."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Serve a relay until interrupted."""
    policy = Policy(open_registration, quota_mib * 2**20, requests_per_minute)
    with _database(database) as engine:
        from afterword.network import is_loopback
        from afterword.relay import server

        runner = server.create_server(server.create_app(engine, policy), proxy or [])
        with server.listen(host, port) as listener:
            url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
            if not is_loopback(host):
                warn("The relay speaks plain HTTP. Let only a proxy that adds TLS reach it.")
            if as_json:
                print_json({"url": url})
            else:
                say(
                    f"The relay listens on {url}, and keeps its data in {engine.dialect.name}.",
                    "Anyone who reaches it can register."
                    if open_registration
                    else "`afterword relay invite` makes an invitation.",
                )
            sys.stdout.flush()
            runner.run([listener])


@commands.command()
def invite(database: Database = None, as_json: AsJson = False) -> None:
    """Make a code for one registration. Run it where the relay's database is."""
    with _database(database) as engine:
        from afterword.relay.accounts import Accounts

        code = Accounts(engine, Policy()).invite()
    if as_json:
        print_json({"invitation": code, "days": INVITATION_DAYS})
    else:
        say(
            f"This works once, within {INVITATION_DAYS} days:",
            f"  afterword relay register URL ACCOUNT --invitation {code}",
        )


@commands.command()
def register(
    url: Url,
    account: Account,
    invitation: Annotated[str, typer.Option(help="A code from the relay's operator.")] = "",
    name: DeviceName = None,
    as_json: AsJson = False,
) -> None:
    """Make an account and log in. The password is read from a prompt or standard input."""
    password = partial(read_secret, "Password", twice=True)
    new_login = _logins().register(url, account, password, device=name, invitation=invitation)
    _report_login(new_login, as_json)


@commands.command()
def login(url: Url, account: Account, name: DeviceName = None, as_json: AsJson = False) -> None:
    """Log this device in. The password is read from a prompt or standard input."""
    password = partial(read_secret, "Password")
    _report_login(_logins().log_in(url, account, password, device=name), as_json)


@commands.command()
def logout(url: UrlOption = None, as_json: AsJson = False) -> None:
    """Revoke this device's token and delete it."""
    current = _logins().log_out(url)
    if as_json:
        print_json({"status": "logged out", "url": current.url})
    else:
        say(f"Logged out of {current.url}.")


@commands.command()
def devices(url: UrlOption = None, as_json: AsJson = False) -> None:
    """List the devices that are logged in to the account."""
    found = _logins().devices(url)
    if as_json:
        print_json({"devices": found})
        return
    rows = (
        [each.id]
        + [f"{time.astimezone():%Y-%m-%d %H:%M}" for time in (each.logged_in, each.last_seen)]
        + [f"{each.name} (this device)" if each.is_this else each.name]
        for each in found
    )
    print_table(["Id", "Logged in", "Last seen", "Name"], rows)


@commands.command()
def revoke(
    device: Annotated[str, typer.Argument(metavar="DEVICE", help="Its id or its name.")],
    url: UrlOption = None,
    as_json: AsJson = False,
) -> None:
    """Shut a device out of the relay."""
    revoked = _logins().revoke(url, device)
    if as_json:
        print_json({"status": "revoked", "id": revoked.id, "name": revoked.name})
    else:
        say(f"Revoked {revoked.name} ({revoked.id}). It keeps its key and what it has synced.")


def _logins() -> "RelayLogins":
    from afterword.api.relay_logins import RelayLogins  # The HTTP client is slow to import.

    return RelayLogins()


def _report_login(new_login: "RelayLogin", as_json: bool) -> None:
    if as_json:
        print_json({"url": new_login.url, "account": new_login.account, "id": new_login.id})
    else:
        say(
            f"Logged in to {new_login.url} as {new_login.account}.",
            f"To sync through it: afterword sync init {new_login.url}",
        )


@contextmanager
def _database(location: str | None) -> Iterator["Engine"]:
    """Open the relay's database, after checking the caller and the optional dependencies."""
    from importlib.util import find_spec

    require_person_shell("run a relay")
    if missing := [name for name in _RELAY_DEPENDENCIES if find_spec(name) is None]:
        raise InvalidInput(
            f"A relay needs {', '.join(missing)}. Install Afterword with its relay extra; in a "
            "clone: pip install '.[relay]'"
        )
    from afterword.relay.database import open_database

    try:
        with open_database(
            location or str(Locations.find().data_dir / "relay" / "relay.db")
        ) as engine:
            yield engine
    except SetupError as error:
        raise SyncError(str(error)) from error
