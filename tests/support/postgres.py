"""A PostgreSQL of our own, on a private socket. The relay's benchmark uses it too."""

import os
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psycopg

_SECONDS = 60
_READY = "ready to accept connections"


class Postgres:
    """A running server."""

    def __init__(self, socket_folder: Path) -> None:
        self._folder = socket_folder

    def new_schema(self) -> str:
        """Create an empty schema, which is much quicker than a database, and return its URL."""
        name = f"relay_{os.urandom(6).hex()}"
        url = f"postgresql://relay@/postgres?host={self._folder}&port=5432"
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{url}&options=-csearch_path%3D{name}"


def find_programs() -> Path | None:
    """Return the folder of the server's programs. Debian keeps them off PATH."""
    if os.name != "posix":
        return None
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = debian[-1] if debian else shutil.which("initdb")
    return Path(found).resolve().parent if found else None


@contextmanager
def running(programs: Path, *, durable: bool = False) -> Iterator[Postgres]:
    # PostgreSQL refuses to run as root.
    user = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
    # That user can reach /var/tmp, it is on disk, and it leaves a socket's path short enough.
    with tempfile.TemporaryDirectory(prefix="afterword-pg-", dir="/var/tmp") as folder:
        if user:
            shutil.chown(folder, "nobody")
        data = Path(folder, "data")
        how = {"cwd": folder, "env": {"LC_ALL": "C"}, "encoding": "utf-8", **user}
        subprocess.run(
            [programs / "initdb", "-D", data, *("-U", "relay", "-A", "trust", "-E", "UTF8", "-N")],
            stdout=subprocess.DEVNULL,
            check=True,
            timeout=_SECONDS,
            **how,
        )
        command = [programs / "postgres", "-D", data, "-k", folder, "-h", ""]
        command += ["-c", f"fsync={'on' if durable else 'off'}"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, **how) as server:
            log, settled = [], threading.Event()
            reader = threading.Thread(target=_follow, args=(server, log, settled))
            reader.start()
            try:
                if not (settled.wait(_SECONDS) and any(_READY in line for line in log)):
                    raise RuntimeError(f"PostgreSQL did not start: {''.join(log)}")
                yield Postgres(Path(folder))
            finally:
                server.send_signal(signal.SIGQUIT)
                server.wait(_SECONDS)
                reader.join(_SECONDS)


def _follow(server: subprocess.Popen, log: list[str], settled: threading.Event) -> None:
    for line in server.stderr:
        log.append(line)
        if _READY in line:
            settled.set()
    settled.set()
