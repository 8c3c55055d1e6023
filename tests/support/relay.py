"""Real relays on loopback, in threads of this process."""

import threading
from contextlib import ExitStack, contextmanager

import httpx2
import pytest
from sqlalchemy import select

from afterword.relay import database, server, tables
from afterword.relay.accounts import Accounts
from afterword.relay.policy import Policy

PASSWORD = "correct horse battery"


@contextmanager
def serving(app, proxies=()):
    runner = server.create_server(app, list(proxies))
    with server.listen("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=runner.run, args=([listener],))
        thread.start()
        try:
            yield url
        finally:
            runner.should_exit = True
            thread.join(30)


class Relay:
    """One database, and any number of replicas that share nothing else."""

    def __init__(self, place: str, stack: ExitStack) -> None:
        self.place = place
        self.engine = stack.enter_context(database.open_database(place))
        self._stack = stack

    def app(self, **policy):
        engine = self._stack.enter_context(database.open_database(self.place))
        return server.create_app(engine, Policy(**policy))

    def serve(self, app, proxies=()) -> str:
        return self._stack.enter_context(serving(app, proxies))

    def replica(self, **policy) -> str:
        return self.serve(self.app(**policy))

    def invite(self) -> str:
        return Accounts(self.engine, Policy()).invite()

    def issue_token(self, account="ada", device="laptop"):
        """Log a device in, creating its account if needed."""
        accounts = Accounts(self.engine, Policy(open_registration=True))
        if account not in {row.name for row in self.rows(tables.accounts)}:
            return accounts.register(account, PASSWORD, device, "", "set-up")
        with self.engine.begin() as connection:
            return accounts.issue_token(connection, account, device)

    def client(self, url, grant=None) -> httpx2.Client:
        headers = {"Authorization": f"Bearer {grant.token}"} if grant else {}
        client = httpx2.Client(base_url=url, headers=headers, trust_env=False, timeout=30)
        return self._stack.enter_context(client)

    def rows(self, table):
        with self.engine.begin() as connection:
            return connection.execute(select(table)).all()

    def everything(self) -> bytes:
        """Every value in the database."""
        rows = (row for table in tables.metadata.sorted_tables for row in self.rows(table))
        return b"\n".join(x if isinstance(x, bytes) else str(x).encode() for r in rows for x in r)


on_both = pytest.mark.parametrize("place", ["sqlite", "postgresql"], indirect=True)
on_postgresql = pytest.mark.parametrize("place", ["postgresql"], indirect=True)
