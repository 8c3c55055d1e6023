"""Health checks of a host's connection: from its files, and by starting the commands in them."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from afterword.errors import HealthState, HostError
from afterword.host_specs.spec import WORKSPACE_FOLDER, HostSpec
from afterword.hosts import child_process, file_transaction, instructions
from afterword.hosts.hooks.entry import DOCTOR_EVENT
from afterword.hosts.installers import hook_entries, server_entry
from afterword.hosts.installers.host_files import HostFiles, paths_of
from afterword.hosts.reports import CheckFailed, HostState
from afterword.locations import HOME_VARIABLE
from afterword.settings import Settings

_INITIALIZE = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "afterword-doctor", "version": "1"},
}


@dataclass(frozen=True)
class _Installation:
    server: list[str]
    environment: dict[str, str]
    hooks: set[tuple[str, ...]]
    why_skipped: str | None
    """Why the host will not run the hooks, though they are valid."""
    has_outdated_hooks: bool


def state(spec: HostSpec, settings: Settings | None) -> HostState:
    """Check the host's files, starting nothing. Without `settings`, the rules are not compared."""
    try:
        installed = _read_installation(spec)
    except CheckFailed as failure:
        return _failure_state(spec, failure)
    return _hooks_state(spec, installed) or _connected_state(
        spec, settings, "is installed", "are installed"
    )


def probe(spec: HostSpec, settings: Settings | None) -> HostState:
    """Start each installed command as the host would."""
    try:
        installed = _read_installation(spec)
        _check_server(installed)
        for command in installed.hooks:
            _check_hook(command)
    except CheckFailed as failure:
        return _failure_state(spec, failure)
    return _hooks_state(spec, installed) or _connected_state(spec, settings, "answers", "answer")


def _hooks_state(spec: HostSpec, installed: _Installation) -> HostState | None:
    """Return the state of valid hooks that the host skips or that are out of date."""
    details, remedies = [], []
    if installed.has_outdated_hooks:
        details.append("The hooks are out of date: they may recall nothing at tool calls.")
        remedies.append(_reinstall_remedy(spec))
    if installed.why_skipped is not None:
        details.insert(0, f"Only the MCP server is in use. {installed.why_skipped}")
        remedies += filter(None, [spec.next_step])
    state: HealthState = "ok" if installed.why_skipped is None else "not connected"
    return HostState(spec.id, state, " ".join(details), " ".join(remedies)) if details else None


def _connected_state(
    spec: HostSpec, settings: Settings | None, singular: str, plural: str
) -> HostState:
    if spec.hooks:
        return HostState(spec.id, "ok", f"The MCP server and the hooks {plural}.")
    detail = f"The MCP server {singular}."
    if settings is None or not spec.instructions.names:
        return HostState(spec.id, "ok", detail)
    try:
        rules = instructions.state(spec.id, settings)
    except HostError as error:
        return HostState(spec.id, "corrupt", str(error))
    if rules == "current":
        return HostState(spec.id, "ok", detail)
    return HostState(spec.id, "ok", f"{detail} The rules are {rules}.", _reinstall_remedy(spec))


def _failure_state(spec: HostSpec, failure: CheckFailed) -> HostState:
    return failure.to_state(spec.id, _reinstall_remedy(spec))


def _reinstall_remedy(spec: HostSpec) -> str:
    return f"Run `afterword install {spec.id}`."


def _read_installation(spec: HostSpec) -> _Installation:
    assert spec.mcp
    try:
        files = HostFiles(spec)
        server = server_entry.find(spec.mcp, files.servers)
        hooks = hook_entries.find(files.hooks) if files.hooks else {}
    except HostError as error:
        if not _is_mentioned(spec):
            raise _not_connected(spec) from error
        raise CheckFailed("corrupt", str(error), "") from error
    if server is None and not hooks:
        raise _not_connected(spec)
    if server is None:
        raise CheckFailed("corrupt", f"The MCP server is missing from {files.servers.path}.")
    if server.get("enabled") is False or server.get("disabled") is True:
        raise CheckFailed(
            "not connected", f"The MCP server is disabled in {files.servers.path}.", ""
        )
    slots = {hook_entries.slot_of(keys, handler): handler for keys, handler in hooks.items()}
    commands = [slots[slot] for slot in hook_entries.COMMAND_SLOTS if slot in slots]
    is_outdated = False
    if spec.hooks and files.hooks:
        expected = hook_entries.slots(spec.hooks)
        is_complete = len(commands) == len(hook_entries.COMMAND_SLOTS)
        if not is_complete or len(slots) < len(hooks) or not slots.keys() <= {*expected}:
            raise CheckFailed("corrupt", f"Hooks are missing or repeated in {files.hooks.path}.")
        is_outdated = not all(
            x in slots and hook_entries.is_current(spec.hooks, x, slots[x]) for x in expected
        )
        if files.hooks.get(("disableAllHooks",)) is True:
            raise CheckFailed("not connected", f"All hooks are disabled in {files.hooks.path}.", "")
    why_skipped = spec.hooks.why_skipped if spec.hooks else None
    environment = server_entry.environment_of(spec.mcp, server)
    installed = _Installation(
        server_entry.command_of(server),
        {name: str(value) for name, value in environment.items()},
        {tuple(hook_entries.command_of(handler)) for handler in commands},
        why_skipped(files.servers, files.hooks, hooks) if why_skipped and files.hooks else None,
        is_outdated,
    )
    for program, *_ in (installed.server, *installed.hooks):
        if shutil.which(program) is None:
            raise CheckFailed("corrupt", f"The program {program} does not exist.")
    if missing := server_entry.missing_variables(spec.mcp, server):
        # Prefer a variable that is set here, since its absence already has an effect.
        example = next(filter(os.environ.get, missing), missing[0])
        detail = f"The entry in {files.servers.path} is out of date: the MCP server does not get"
        raise CheckFailed("incompatible", f"{detail} variables such as {example}.")
    if spec.hooks and not all(hook_entries.can_start(spec.hooks, x) for x in commands):
        raise CheckFailed(
            "incompatible", "The hooks are out of date: PowerShell cannot start them."
        )
    return installed


def _is_mentioned(spec: HostSpec) -> bool:
    """Whether the host's files mention us. A broken file that does not is not ours to report."""
    for path in paths_of(spec):
        with suppress(HostError):
            content = file_transaction.read(path) or b""
            if any(each.MODULE.encode() in content for each in (server_entry, hook_entries)):
                return True
    return False


def _not_connected(spec: HostSpec) -> CheckFailed:
    if spec.folder.path().is_dir():
        return CheckFailed("not connected", f"Afterword is not in {spec.title}'s settings.")
    return CheckFailed("not connected", f"{spec.title} was not found.", "")


def _check_server(installed: _Installation) -> None:
    command = [str(Path.home()) if word == WORKSPACE_FOLDER else word for word in installed.server]
    with child_process.spawn(command, _environment() | installed.environment) as server:
        server.send({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": _INITIALIZE})
        server.result(1)
        server.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        server.send({"jsonrpc": "2.0", "id": 2, "method": "tools/list"})
        if not isinstance(server.result(2).get("tools"), list):
            raise CheckFailed("incompatible", "The MCP server did not list its tools.")


def _check_hook(command: tuple[str, ...]) -> None:
    with child_process.spawn(command, _environment()) as hook:
        hook.send({"hook_event_name": DOCTOR_EVENT})
        hook.end_input()
        hook.result(1)


def _environment() -> dict[str, str]:
    """Return the environment without AFTERWORD_HOME, so that the recorded library is used."""
    return {name: value for name, value in os.environ.items() if name != HOME_VARIABLE}
