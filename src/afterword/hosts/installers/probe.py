"""Tells whether a host is connected: from its files, and by starting the commands in them."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from afterword.errors import HostError
from afterword.hosts import file_transaction, instructions
from afterword.hosts.hooks.entry import DOCTOR_EVENT
from afterword.hosts.installers import child_process, hook_entries, server_entry
from afterword.hosts.installers.codex_trust import why_skipped
from afterword.hosts.installers.host_files import HostFiles, paths_of
from afterword.hosts.installers.specs import WORKSPACE_FOLDER, HostSpec
from afterword.hosts.reports import Fault, HostState
from afterword.locations import HOME_VARIABLE
from afterword.settings import Settings

_INITIALIZE = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "afterword-doctor", "version": "1"},
}


@dataclass(frozen=True)
class _Installed:
    server: list[str]
    environment: dict[str, str]
    hooks: set[tuple[str, ...]]
    why_skipped: str | None
    """Why the host will not run the hooks, though they are sound."""


def state(place: HostSpec, settings: Settings | None) -> HostState:
    """What the host's files say. Starts nothing. Without settings, the rules are not compared."""
    try:
        installed = _installed(place)
    except Fault as fault:
        return _state_of(place, fault)
    return _skipped(place, installed) or _sound(place, settings, "is installed", "are installed")


def probe(place: HostSpec, settings: Settings | None) -> HostState:
    """Start each installed command as the host would."""
    try:
        installed = _installed(place)
        _check_server(installed)
        for command in installed.hooks:
            _check_hook(command)
    except Fault as fault:
        return _state_of(place, fault)
    return _skipped(place, installed) or _sound(place, settings, "answers", "answer")


def _skipped(place: HostSpec, installed: _Installed) -> HostState | None:
    if installed.why_skipped is None:
        return None
    detail = f"Only the MCP server is in use. {installed.why_skipped}"
    return HostState(place.id, "not connected", detail, place.next_step)


def _sound(place: HostSpec, settings: Settings | None, singular: str, plural: str) -> HostState:
    if place.hooks_file:
        return HostState(place.id, "ok", f"The MCP server and the hooks {plural}.")
    detail = f"The MCP server {singular}."
    if settings is None or not instructions.find_target(place.id).names:
        return HostState(place.id, "ok", detail)
    try:
        rules = instructions.state(place.id, settings)
    except HostError as error:
        return HostState(place.id, "corrupt", str(error))
    if rules == "current":
        return HostState(place.id, "ok", detail)
    return HostState(place.id, "ok", f"{detail} The rules are {rules}.", _reinstall(place))


def _state_of(place: HostSpec, fault: Fault) -> HostState:
    return fault.of(place.id, _reinstall(place))


def _reinstall(place: HostSpec) -> str:
    return f"Run `afterword install {place.id}`."


def _installed(place: HostSpec) -> _Installed:
    try:
        host = HostFiles(place)
        server = server_entry.find(place, host.servers)
        hooks = hook_entries.find(host.hooks) if host.hooks else {}
    except HostError as error:
        if not _is_mentioned(place):
            raise _not_connected(place) from error
        raise Fault("corrupt", str(error), "") from error
    if server is None and not hooks:
        raise _not_connected(place)
    if server is None:
        raise Fault("corrupt", f"The MCP server is missing from {host.servers.path}.")
    if server.get("enabled") is False or server.get("disabled") is True:
        raise Fault("not connected", f"The MCP server is disabled in {host.servers.path}.", "")
    if host.hooks:
        if sorted(str(keys[1]) for keys in hooks) != sorted(hook_entries.EVENTS):
            raise Fault("corrupt", f"Hooks are missing or repeated in {host.hooks.path}.")
        if host.hooks.get(("disableAllHooks",)) is True:
            raise Fault("not connected", f"All hooks are disabled in {host.hooks.path}.", "")
    installed = _Installed(
        server_entry.command_of(server),
        {name: str(value) for name, value in server_entry.environment_of(place, server).items()},
        {tuple(hook_entries.command_of(handler)) for handler in hooks.values()},
        why_skipped(host.servers, host.hooks) if host.hooks and place.hooks_need_trust else None,
    )
    for program, *_ in (installed.server, *installed.hooks):
        if shutil.which(program) is None:
            raise Fault("corrupt", f"The program {program} does not exist.")
    if withheld := server_entry.withheld(place, server):
        # Those that are set here are the ones that already make a difference.
        example = next(filter(os.environ.get, withheld), withheld[0])
        detail = f"The entry in {host.servers.path} is out of date: the MCP server does not get"
        raise Fault("incompatible", f"{detail} variables such as {example}.")
    if not all(hook_entries.can_start(place, handler) for handler in hooks.values()):
        raise Fault("incompatible", "The hooks are out of date: PowerShell cannot start them.")
    return installed


def _is_mentioned(place: HostSpec) -> bool:
    """A broken file that never had us in it is not our fault to report."""
    for path in paths_of(place):
        with suppress(HostError):
            content = file_transaction.read(path) or b""
            if any(each.MODULE.encode() in content for each in (server_entry, hook_entries)):
                return True
    return False


def _not_connected(place: HostSpec) -> Fault:
    if place.folder().is_dir():
        return Fault("not connected", f"Afterword is not in {place.title}'s settings.")
    return Fault("not connected", f"{place.title} was not found.", "")


def _check_server(installed: _Installed) -> None:
    command = [str(Path.home()) if word == WORKSPACE_FOLDER else word for word in installed.server]
    with child_process.started(command, _environment() | installed.environment) as server:
        server.send({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": _INITIALIZE})
        server.result(1)
        server.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        server.send({"jsonrpc": "2.0", "id": 2, "method": "tools/list"})
        if not isinstance(server.result(2).get("tools"), list):
            raise Fault("incompatible", "The MCP server did not list its tools.")


def _check_hook(command: tuple[str, ...]) -> None:
    with child_process.started(command, _environment()) as hook:
        hook.send({"hook_event_name": DOCTOR_EVENT})
        hook.end_input()
        hook.result(1)


def _environment() -> dict[str, str]:
    """The library is the one that was recorded, whatever this shell has."""
    return {name: value for name, value in os.environ.items() if name != HOME_VARIABLE}
