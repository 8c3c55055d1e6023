"""Two relay replicas on PostgreSQL behind a balancer, with one killed midway. All on loopback."""

import asyncio
import hashlib
import itertools
import json
import os
import random
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import TypeVar

from sqlalchemy import insert

from afterword.errors import SyncError
from afterword.relay import database, passwords, tables
from afterword.relay.accounts import Accounts
from afterword.relay.policy import Policy
from afterword.runtime.workspace import open_workspace
from afterword.sync.relay_logins import LoginStore, RelayLogin
from afterword.sync.relay_transport import RelayTransport
from benchmarks import sandbox, timing
from benchmarks.sandbox import BenchmarkError, Record
from tests.support import postgres

DEVICES = 200
PER_ACCOUNT = 4
BATCHES = 5
BATCH_BYTES = 4096
_LOOPBACK = "127.0.0.1"
_PUSH_SECONDS = 18
_PULL_SECONDS = 10
_STOP_SECONDS = 15

T = TypeVar("T")


def measure(scale: float = 1.0) -> Record | None:
    """Run the load test, and return its figures. None without PostgreSQL."""
    if (programs := postgres.find_programs()) is None:
        return None
    accounts = max(1, round(DEVICES * min(scale, 1) / PER_ACCOUNT))
    with ExitStack() as stack:
        folder = stack.enter_context(sandbox.scratch())
        stack.enter_context(sandbox.isolated(folder, model=False))
        database_url = stack.enter_context(postgres.running(programs, durable=True)).new_schema()
        replicas = [stack.enter_context(_replica(database_url)) for _ in range(2)]
        url = stack.enter_context(_balancer([_port(each) for each in replicas]))
        devices = [
            stack.enter_context(closing(_transport(login, folder / login.id)))
            for login in _logins(database_url, url, accounts)
        ]
        return _Load(devices, victim=replicas[0]).run()


class _Load:
    """Every device pushes as fast as it can, all at once, and then pulls another's stream."""

    def __init__(self, devices: list[RelayTransport], victim: subprocess.Popen) -> None:
        self._devices = devices
        self._victim = victim
        self._count = itertools.count(1)
        self._acknowledged: dict[tuple[int, int], bytes] = {}
        self._failures: list[SyncError] = []
        self._pushes: list[float] = []
        self._pulls: list[float] = []

    def run(self) -> Record:
        _, push_seconds = self._everywhere(self._push, _PUSH_SECONDS)
        if self._victim.poll() is None:
            raise BenchmarkError("The pushes did not get halfway in time. Use a quieter machine.")
        missed, pull_seconds = self._everywhere(self._pull, _PULL_SECONDS)
        if lost := set().union(*missed):
            raise BenchmarkError(f"{len(lost)} acknowledged batches did not come back intact.")
        return {
            "devices": len(self._devices),
            "batch_bytes": BATCH_BYTES,
            "acknowledged": len(self._acknowledged),
            "lost": len(lost),
            "failed": len(self._failures),
            "push": _figures(self._pushes, push_seconds),
            "pull": _figures(self._pulls, pull_seconds),
        }

    def _everywhere(self, work: Callable[[int, float], T], seconds: int) -> tuple[list[T], float]:
        count, started = len(self._devices), time.monotonic()
        with ThreadPoolExecutor(count) as pool:
            results = list(pool.map(work, range(count), [started + seconds] * count))
        return results, time.monotonic() - started

    def _push(self, index: int, deadline: float) -> None:
        for number in range(1, BATCHES + 1):
            if time.monotonic() > deadline:
                return
            batch = random.Random(f"{index} {number}").randbytes(BATCH_BYTES)
            try:
                took = timing.seconds(self._devices[index].put, f"d{index}", number, batch)
            except SyncError as error:
                self._failures.append(error)
                return
            self._pushes.append(took)
            self._acknowledged[index, number] = hashlib.sha256(batch).digest()
            if next(self._count) == len(self._devices) * BATCHES // 2:
                self._victim.kill()

    def _pull(self, index: int, deadline: float) -> set[tuple[int, int]]:
        """Pull the account's next device's stream, and return its lost or altered batches."""
        other = index - index % PER_ACCOUNT + (index + 1) % PER_ACCOUNT
        device, started = self._devices[index], time.monotonic()
        stream = device.get(f"d{other}", 1) if f"d{other}" in device.heads() else ()
        found = {(other, number): hashlib.sha256(batch).digest() for number, batch in stream}
        self._pulls.append(time.monotonic() - started)
        if time.monotonic() > deadline:
            raise BenchmarkError("The pulls did not end in time. Use a quieter machine.")
        sent = self._acknowledged
        return {key for key in sent if key[0] == other and found.get(key) != sent[key]}


def _figures(samples: list[float], seconds: float) -> Record:
    return {
        "requests": len(samples),
        "per_second": len(samples) / seconds,
        **{f"p{each}": timing.milliseconds(samples, each) for each in (50, 95)},
    }


def _logins(database_url: str, url: str, count: int) -> list[RelayLogin]:
    """Create logins directly in the database, since logins are rate-limited by address."""
    logins, password_hash = [], passwords.hash_password("no device of the benchmark uses it")
    with database.open_database(database_url) as engine, engine.begin() as connection:
        accounts = Accounts(engine, Policy())
        for name in (f"account{number}" for number in range(count)):
            row = {"name": name, "password_hash": password_hash, "used_bytes": 0}
            connection.execute(insert(tables.accounts), row)
            for _ in range(PER_ACCOUNT):
                logins.append(
                    RelayLogin(url, name, **asdict(accounts.issue_token(connection, name, "bench")))
                )
    return logins


def _transport(login: RelayLogin, home: Path) -> RelayTransport:
    workspace = open_workspace("benchmark", home=home)
    with closing(workspace.runtime):
        LoginStore(workspace.runtime.locations).save(login)
        return RelayTransport(login.url, workspace)


@contextmanager
def _replica(database_url: str) -> Iterator[subprocess.Popen]:
    command = [
        sys.executable,
        "-m",
        "afterword",
        "relay",
        "serve",
        "--json",
        "--database",
        database_url,
    ]
    command += ["--host", _LOOPBACK, "--port", "0"]
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        try:
            yield process
        finally:
            process.kill()


def _port(replica: subprocess.Popen) -> int:
    watchdog = threading.Timer(_STOP_SECONDS, replica.kill)
    watchdog.start()
    try:
        announced = json.loads(b"".join(replica.stdout.readline() for _ in range(3)))
        return int(announced["url"].rpartition(":")[2])
    except ValueError as error:
        raise BenchmarkError("A replica did not start.") from error
    finally:
        watchdog.cancel()


@contextmanager
def _balancer(ports: list[int]) -> Iterator[str]:
    """Run a round-robin TCP balancer. It retries no request: that is left to the client."""
    turns = itertools.count()

    async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError):
            while chunk := await reader.read(2**16):
                writer.write(chunk)
                await writer.drain()

    async def join(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # Python 3.11 prints a traceback for a handler that ends by cancellation.
        with closing(writer), suppress(asyncio.CancelledError):
            while ports:
                port = ports[next(turns) % len(ports)]
                try:
                    replies, requests = await asyncio.open_connection(_LOOPBACK, port)
                except OSError:
                    ports[:] = [each for each in ports if each != port]
                else:
                    await asyncio.gather(copy(reader, requests), copy(replies, writer))
                    return

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        server = runner.run(asyncio.start_server(join, _LOOPBACK, 0, backlog=2 * DEVICES))
        loop = runner.get_loop()
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        try:
            yield f"http://{_LOOPBACK}:{server.sockets[0].getsockname()[1]}"
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join(_STOP_SECONDS)
            server.close()
