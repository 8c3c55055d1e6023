"""Tells whether the installation is sound: from its files, and by starting its engine."""

import json
import os
import queue
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from urllib.request import url2pathname

from afterword.errors import HostError
from afterword.hosts import files
from afterword.hosts.dsh import layout, rows
from afterword.hosts.dsh.manifest import PROTOCOL
from afterword.hosts.dsh.patch_file import PatchFile, Row
from afterword.hosts.records import HostState

DEFAULT_COMMAND = ("afterword", "engine", "dsh")
TIMEOUT_SECONDS = 20.0
EXIT_SECONDS = 2.0
MAX_LINE_BYTES = 1 << 20
MAX_LINES = 100

REINSTALL = "Run `afterword install dsh`, then restart the Harness."
SEE_STATUS = "Run `afterword status` to see the cause."


class _Fault(Exception):
    def __init__(self, state: str, detail: str, remedy: str = REINSTALL) -> None:
        super().__init__(detail)
        self.state = HostState(layout.HOST, state, detail, remedy)


def state() -> HostState:
    """What the Harness's files say. Starts nothing."""
    try:
        return HostState(layout.HOST, "ok", f"Installed for {', '.join(_installed_rows())}.")
    except _Fault as fault:
        return fault.state


def probe() -> HostState:
    """Start each installed command as the shim would, and have it check its library."""
    try:
        installed = _installed_rows()
        configs = {repr(config): config for config in map(rows.config_of, installed.values())}
        details = dict.fromkeys(_check(config) for config in configs.values())
    except _Fault as fault:
        return fault.state
    summary = f"The engine answers for {', '.join(installed)}."
    return HostState(layout.HOST, "ok", " ".join([summary, *details]).strip())


def _installed_rows() -> dict[str, Row]:
    """The enabled rows, by a phrase for the profiles that each serves."""
    home = layout.find_home()
    if home is None:
        raise _Fault(
            "not connected",
            "DeepSeek Harness was not found.",
            "Start the Harness once or set DSH_HOME, then run `afterword install dsh`.",
        )
    try:
        shared = PatchFile.read(layout.patch_path(home, None))
        loaded = {"all profiles": rows.compose(shared)}
        for file in rows.profile_files(home):
            if file.inserted:
                loaded[f"profile {file.path.parent.name}"] = rows.compose(file, shared)
        for scope, found in loaded.items():
            if len(found) > 1:
                raise _Fault("corrupt", f"The plugin has {len(found)} rows for {scope}.")
        if not any(loaded.values()):
            raise _Fault("not connected", f"The plugin is not installed in {home}.")
        _check_shim(home / layout.SHIM_FOLDER)
    except HostError as error:
        raise _Fault("corrupt", str(error), "Correct the file that is named.") from error

    enabled = {scope: row for scope in loaded for row in loaded[scope] if rows.is_enabled(row)}
    if not enabled:
        raise _Fault("not connected", "The plugin is installed but disabled.")
    module = (home / layout.SHIM_FOLDER / layout.SHIM_ENTRY).resolve()
    for scope, row in enabled.items():
        name = str(row.get("name"))
        if name.startswith("file:") and not _is_file_at(name, module):
            raise _Fault("corrupt", f"The row for {scope} points at {name}, not at {module}.")
        program = _command(rows.config_of(row))[0]
        if shutil.which(program) is None:
            raise _Fault("unavailable", f"The engine's program {program} does not exist.")
    return enabled


def _is_file_at(url: str, path: Path) -> bool:
    return Path(url2pathname(url.removeprefix("file:").removeprefix("//"))).resolve() == path


def _check_shim(folder: Path) -> None:
    shipped = layout.bundle_files()
    found = {name: files.read(folder / name) for name in shipped}
    if found[layout.SHIM_ENTRY] is None or files.read(folder / layout.MANIFEST_FILE) is None:
        raise _Fault("corrupt", f"The plugin's files are missing from {folder}.")
    if found != shipped:
        raise _Fault("incompatible", f"The plugin's files in {folder} are not this release's.")


def _command(config: Row) -> list[str]:
    command = config.get("command", list(DEFAULT_COMMAND))
    if not (command and isinstance(command, list) and all(isinstance(p, str) for p in command)):
        raise _Fault("corrupt", "The row's `command` is not a list of strings.")
    return command


def _environment(config: Row) -> dict[str, str]:
    allowed = json.loads(layout.bundle_files()["environment.json"])
    environment = {
        name: value
        for name, value in os.environ.items()
        if name in allowed["names"] or name.startswith(tuple(allowed["prefixes"]))
    }
    if config.get("home") and isinstance(config["home"], str):
        environment["AFTERWORD_HOME"] = config["home"]
    return environment


def _check(config: Row) -> str:
    settings = config.get("settings")
    hello = {"protocol": PROTOCOL, "interactive": False, "settings": _plain(settings)}
    deadline = time.monotonic() + TIMEOUT_SECONDS
    with _engine(config, {"hello": hello, "check": {}}) as lines:
        if _result(lines, 1, deadline).get("protocol") != PROTOCOL:
            raise _Fault("incompatible", "The installed engine speaks another protocol.")
        report = _result(lines, 2, deadline)
    detail = str(report.get("detail", ""))
    if report.get("ok") is not True:
        raise _Fault("unavailable", detail or "The engine's check failed.", SEE_STATUS)
    return detail


def _plain(settings: object) -> Row:
    """Without `!!js` values, which only the Harness can evaluate."""
    items = settings.items() if isinstance(settings, dict) else ()
    plain = {}
    for name, value in items:
        with suppress(TypeError):
            plain[str(name)] = json.loads(json.dumps(value))
    return plain


@contextmanager
def _engine(config: Row, requests: dict[str, Row]) -> Iterator[queue.SimpleQueue[bytes]]:
    """Send the requests, numbered from 1. Yields the output's lines, and b"" at its end."""
    command = _command(config)
    try:
        process = subprocess.Popen(
            command,
            cwd=Path.home() if Path.home().is_dir() else Path.cwd().anchor,
            env=_environment(config),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
    except (OSError, ValueError) as error:
        raise _Fault("unavailable", f"Cannot start {command[0]}: {error}.") from error
    payload = "".join(
        json.dumps({"id": number, "method": method, "params": params}) + "\n"
        for number, (method, params) in enumerate(requests.items(), 1)
    )
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    done = threading.Event()
    # Threads, because a pipe cannot be given a deadline on Windows.
    pumps = [
        threading.Thread(target=_feed, args=(process.stdin, payload.encode(), done), daemon=True),
        threading.Thread(target=_drain, args=(process.stdout, lines), daemon=True),
    ]
    for pump in pumps:
        pump.start()
    try:
        yield lines
        done.set()
        with suppress(subprocess.TimeoutExpired):
            process.wait(EXIT_SECONDS)
    finally:
        done.set()
        process.kill()
        with suppress(subprocess.TimeoutExpired):
            process.wait(EXIT_SECONDS)
        for pump in pumps:
            pump.join(EXIT_SECONDS)


def _feed(pipe: IO[bytes], payload: bytes, done: threading.Event) -> None:
    # An engine that has exited is reported from the end of its output.
    with suppress(OSError), pipe:
        pipe.write(payload)
        pipe.flush()
        done.wait(TIMEOUT_SECONDS + EXIT_SECONDS)


def _drain(pipe: IO[bytes], lines: queue.SimpleQueue[bytes]) -> None:
    with pipe:
        for _ in range(MAX_LINES):
            if not (line := pipe.readline(MAX_LINE_BYTES)):
                break
            lines.put(line)
    lines.put(b"")


def _result(lines: queue.SimpleQueue[bytes], number: int, deadline: float) -> dict[str, Any]:
    while True:
        try:
            line = lines.get(timeout=max(deadline - time.monotonic(), 0))
        except queue.Empty:
            detail = f"The engine did not answer within {TIMEOUT_SECONDS:g} seconds."
            raise _Fault("timeout", detail, SEE_STATUS) from None
        if not line:
            raise _Fault("unavailable", "The installed command gave no readable answer.")
        try:
            reply = json.loads(line)
        except (ValueError, RecursionError):
            continue
        if not isinstance(reply, dict) or reply.get("id") != number:
            continue
        if isinstance(reply.get("error"), str):
            raise _Fault("unavailable", reply["error"], SEE_STATUS)
        result = reply.get("result")
        if not isinstance(result, dict):
            raise _Fault("incompatible", "The installed engine sent a malformed reply.")
        return result
