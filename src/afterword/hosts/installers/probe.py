"""Health checks of a host's connection: from its files, and by starting the commands in them."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from afterword.errors import HealthState, HostError
from afterword.host_specs.spec import WORKSPACE_FOLDER, FolderTrust, Handlers, HookSpec, HostSpec
from afterword.hosts import child_process, file_transaction
from afterword.hosts.hooks.entry import DOCTOR_EVENT
from afterword.hosts.installers import hook_commands, hook_entries, plugin_file, server_entry
from afterword.hosts.installers.host_files import HostFiles, paths_of
from afterword.hosts.installers.json_document import JsonDocument
from afterword.hosts.reports import CheckFailed, HostState
from afterword.locations import APP_NAME, HOME_VARIABLE, XDG_VARIABLES
from afterword.settings import VARIABLE_PREFIX

_INITIALIZE = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "afterword-doctor", "version": "1"},
}


@dataclass(frozen=True)
class _Hooks:
    commands: set[tuple[str, ...]]
    """Empty where only the MCP server is installed."""
    are_outdated: bool = False
    why_skipped: str | None = None
    """Why the host will not run the hooks, though they are valid."""


@dataclass(frozen=True)
class _Installation:
    server: list[str]
    environment: dict[str, str]
    hooks: _Hooks
    is_from_marketplace: bool = False
    lacks_variables: bool = False
    """Whether the server's entry omits variables, though none that chooses the library here."""


def has_own_entries(spec: HostSpec) -> bool:
    """Whether hooks from `afterword install` are in use, so that a plugin's would repeat them."""
    with suppress(CheckFailed):
        return not _read_installation(spec).is_from_marketplace
    return False


def state(spec: HostSpec) -> HostState:
    """Check the host's files, starting nothing."""
    try:
        installed = _read_installation(spec)
    except CheckFailed as failure:
        return _failure_state(spec, failure)
    return _connected_state(spec, installed, "are installed")


def probe(spec: HostSpec) -> HostState:
    """Start each installed command as the host would."""
    try:
        installed = _read_installation(spec)
        _check_server(installed)
        for command in installed.hooks.commands:
            _check_hook(command)
    except CheckFailed as failure:
        return _failure_state(spec, failure)
    return _connected_state(spec, installed, "answer")


def _connected_state(spec: HostSpec, installed: _Installation, verb: str) -> HostState:
    hooks, whose = installed.hooks, "The plugin's" if installed.is_from_marketplace else "The"
    details, remedies = [], []
    if not hooks.commands:
        details.append("Only the MCP server is installed, so nothing is automatic.")
    elif hooks.are_outdated:
        details.append("The hooks work, but are out of date: they may miss tool calls.")
    elif installed.lacks_variables:
        details.append("The MCP server's entry is out of date: it does not pass on your variables.")
    if details:
        remedies.append(_reinstall_remedy(spec))
    if hooks.why_skipped is not None:
        details.insert(0, f"Only the MCP server is in use. {hooks.why_skipped}")
        remedies += filter(None, [spec.next_step])
    elif spec.hooks and (trust := spec.hooks.folder_trust) and _is_untrusted_here(spec, trust):
        details.append(f"{spec.title} does not trust this folder, so it has no memory here.")
        remedies.append(trust.remedy)
    state: HealthState = "ok" if hooks.why_skipped is None else "not connected"
    detail = " ".join(details) or f"{whose} MCP server and the hooks {verb}."
    return HostState(spec.id, state, detail, " ".join(remedies))


def _is_untrusted_here(spec: HostSpec, trust: FolderTrust) -> bool:
    # The host itself reports a file that it cannot read.
    with suppress(HostError, OSError, ValueError):
        choices = JsonDocument(trust.file(spec.folder.path()), {})
        settings = HostFiles(spec).hooks
        return settings is not None and not trust.is_trusted(settings, choices, Path.cwd())
    return False


def _failure_state(spec: HostSpec, failure: CheckFailed) -> HostState:
    return failure.to_state(spec.id, _reinstall_remedy(spec))


def _reinstall_remedy(spec: HostSpec) -> str:
    return f"Run `afterword install {spec.id}`."


def _read_installation(spec: HostSpec) -> _Installation:
    assert spec.mcp and spec.hooks
    try:
        files = HostFiles(spec)
        server = server_entry.find(spec.mcp, files.servers)
        handlers = hook_entries.find(files.hooks) if files.hooks else {}
    except HostError as error:
        if not _is_mentioned(spec):
            raise _not_connected(spec) from error
        raise CheckFailed("corrupt", str(error), "") from error
    if server is None and not handlers and not plugin_file.command_in(files.plugin):
        return _read_marketplace_plugin(spec, files)
    if server is None:
        raise CheckFailed("corrupt", f"The MCP server is missing from {files.servers.path}.")
    if server.get("enabled") is False or server.get("disabled") is True:
        raise CheckFailed(
            "not connected", f"The MCP server is disabled in {files.servers.path}.", ""
        )
    environment = server_entry.environment_of(spec.mcp, server)
    missing = server_entry.missing_variables(spec.mcp, server)
    installed = _Installation(
        server_entry.command_of(server),
        {name: str(value) for name, value in environment.items()},
        _read_hooks(spec.hooks, files, handlers),
        lacks_variables=bool(missing),
    )
    for program, *_ in (installed.server, *installed.hooks.commands):
        if shutil.which(program) is None:
            raise CheckFailed("corrupt", f"The program {program} does not exist.")
    # Without one of these, the server uses another library or other settings than this shell.
    decisive = (x for x in missing if x in XDG_VARIABLES or x.startswith(VARIABLE_PREFIX))
    if example := next(filter(os.environ.get, decisive), None):
        detail = f"The entry in {files.servers.path} is out of date: the MCP server does not get"
        raise CheckFailed("incompatible", f"{detail} variables such as {example}.")
    if not all(hook_commands.can_start(spec.hooks, x) for x in handlers.values()):
        raise CheckFailed(
            "incompatible", "The hooks are out of date: PowerShell cannot start them."
        )
    return installed


def _read_marketplace_plugin(spec: HostSpec, files: HostFiles) -> _Installation:
    is_enabled = False
    with suppress(HostError):
        keys = spec.hooks.marketplace_keys if spec.hooks else ()
        is_enabled = bool(keys and files.hooks and files.hooks.get(keys) is True)
    if not is_enabled:
        raise _not_connected(spec)
    if shutil.which(APP_NAME) is None:
        detail = f"The plugin starts `{APP_NAME}`, which is not on this PATH."
        raise CheckFailed("corrupt", detail, "Add its folder to PATH.")
    hooks = _Hooks({(APP_NAME, "hook", spec.id)})
    return _Installation([APP_NAME, "mcp"], {}, hooks, is_from_marketplace=True)


def _read_hooks(spec: HookSpec, files: HostFiles, handlers: Handlers) -> _Hooks:
    if files.hooks is None:
        command = plugin_file.command_in(files.plugin)
        is_outdated = files.plugin != plugin_file.content(spec, command)
        return _Hooks({tuple(command)}, is_outdated) if command else _Hooks(set())
    if not handlers and spec.adapter.command_events:
        return _Hooks(set())
    slots = {hook_entries.slot_of(keys, handler): handler for keys, handler in handlers.items()}
    needed, expected = hook_entries.command_slots(spec), hook_entries.slots(spec)
    if len(slots) < len(handlers) or not {*needed} <= slots.keys() <= {*expected}:
        raise CheckFailed("corrupt", f"Hooks are missing or repeated in {files.hooks_path}.")
    if files.hooks.get(("disableAllHooks",)) is True:
        raise CheckFailed("not connected", f"All hooks are disabled in {files.hooks_path}.", "")
    return _Hooks(
        {hook_commands.without_event(hook_commands.command_of(slots[x])) for x in needed},
        not all(x in slots and hook_entries.is_current(spec, x, slots[x]) for x in expected),
        spec.why_skipped(files.servers, files.hooks, handlers) if spec.why_skipped else None,
    )


def _is_mentioned(spec: HostSpec) -> bool:
    """Whether the host's files mention us. A broken file that does not is not ours to report."""
    for path in paths_of(spec):
        with suppress(HostError):
            content = file_transaction.read(path) or b""
            if any(each.MODULE.encode() in content for each in (server_entry, hook_commands)):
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
