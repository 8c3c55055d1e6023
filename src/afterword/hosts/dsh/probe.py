"""Health checks of the Harness installation: from its files, and by starting its engine."""

import hashlib
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from urllib.request import url2pathname

from afterword.errors import HostError
from afterword.host_specs.dsh import HOST
from afterword.hosts import child_process, file_transaction
from afterword.hosts.dsh import layout, npm_pack, profile_packages, rows
from afterword.hosts.dsh.manifest import PROTOCOL
from afterword.hosts.dsh.patch_file import PatchFile, Row
from afterword.hosts.environment import load_allowlist
from afterword.hosts.reports import CheckFailed, HostState

REINSTALL = "Run `afterword install dsh`, then restart the Harness."
ADD_AGAIN = "Run `afterword package dsh`, add that file with `dsh plugin add`, and restart."
NAME_EXECUTABLE = "Put it on PATH, or give its path as `executable` in the package's row."
# The engine still serves the first release's shim. The digest is of its scripts for Node.
_FIRST_VERSION = "0.1.0"
_FIRST_SHIM = "c164912bd5114160efb26c08f1701a5eb5a72d04ac136e98ff42a57d85b2738e"


def state() -> HostState:
    """Check the installation from the Harness's files, without starting anything."""
    try:
        return _working_state(f"Installed for {', '.join(_installed_rows())}.")
    except CheckFailed as failure:
        return failure.to_state(HOST, REINSTALL)


def probe() -> HostState:
    """Start each installed command as the shim would, and have it check its library."""
    try:
        installed = _installed_rows()
        configs = {repr(config): config for config in map(rows.config_of, installed.values())}
        details = dict.fromkeys(_check_engine(config) for config in configs.values())
    except CheckFailed as failure:
        return failure.to_state(HOST, REINSTALL)
    summary = f"The engine answers for {', '.join(installed)}."
    return _working_state(summary, *details)


def _working_state(summary: str, *details: str) -> HostState:
    home, remedy = layout.find_home(), None
    assert home
    if _is_first_shim(home / layout.SHIM_FOLDER):
        remedy = REINSTALL
    elif _FIRST_VERSION in {x.version for x in profile_packages.find(home)} - {npm_pack.version()}:
        remedy = ADD_AGAIN
    if remedy:
        summary += " The plugin works, but is out of date: it recalls nothing at tool calls."
    return HostState(HOST, "ok", " ".join([summary, *details]).strip(), remedy)


def _is_first_shim(folder: Path) -> bool:
    scripts = (x for x in sorted(folder.glob("*.js")) if x.name != "client.js")
    content = b"".join(file_transaction.read(x) or b"" for x in scripts)
    return hashlib.sha256(content).hexdigest() == _FIRST_SHIM


def _installed_rows() -> dict[str, Row]:
    """Return the enabled rows, keyed by a description of the profiles that each serves."""
    home = layout.find_home()
    if home is None:
        raise CheckFailed(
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
                raise CheckFailed("corrupt", f"The plugin has {len(found)} rows for {scope}.")
        packages = profile_packages.find(home)
        if any(loaded.values()):
            _check_shim(home / layout.SHIM_FOLDER)
        elif not packages:
            raise CheckFailed("not connected", f"The plugin is not installed in {home}.")
        for each in packages:
            _add_package(loaded, each)
        if disabled := [each.profile for each in packages if not rows.is_enabled(each.row)]:
            loaded[f"all profiles but {', '.join(disabled)}"] = loaded.pop("all profiles")
    except HostError as error:
        raise CheckFailed("corrupt", str(error), "Correct the file that is named.") from error

    enabled = {scope: row for scope in loaded for row in loaded[scope] if rows.is_enabled(row)}
    if not enabled:
        raise CheckFailed("not connected", "The plugin is installed but disabled.")
    module = (home / layout.SHIM_FOLDER / layout.SHIM_ENTRY).resolve()
    for scope, row in enabled.items():
        name = str(row.get("name"))
        if name.startswith("file:") and not _is_file_at(name, module):
            raise CheckFailed("corrupt", f"The row for {scope} points at {name}, not at {module}.")
        program = _command(rows.config_of(row))[0]
        if shutil.which(program) is None:
            remedy = NAME_EXECUTABLE if row.get("id") == layout.PACKAGE else REINSTALL
            raise CheckFailed("corrupt", f"The engine's program {program} does not exist.", remedy)
    return enabled


def _add_package(
    loaded: dict[str, list[Row]], installed: profile_packages.InstalledPackage
) -> None:
    """Add the package's row to `loaded`.

    Beside the installer's row the package is idle, but disabling it turns both off: see
    bundle/rows.js.
    """
    scope = f"profile {installed.profile}"
    if not rows.is_enabled(installed.row):
        loaded.pop(scope, None)
        return
    if loaded.get(scope) or loaded["all profiles"]:
        return
    if installed.version is None:
        raise CheckFailed("corrupt", f"The package's files are missing from {scope}.", ADD_AGAIN)
    if installed.version not in (npm_pack.version(), _FIRST_VERSION):
        detail = f"The package in {scope} is {installed.version}, not {npm_pack.version()}."
        raise CheckFailed("incompatible", detail, ADD_AGAIN)
    loaded[f"{scope} (as a package)"] = [installed.row]


def _is_file_at(url: str, path: Path) -> bool:
    return Path(url2pathname(url.removeprefix("file:").removeprefix("//"))).resolve() == path


def _check_shim(folder: Path) -> None:
    shipped = layout.installed_files()
    found = {name: file_transaction.read(folder / name) for name in shipped}
    if (
        found[layout.SHIM_ENTRY] is None
        or file_transaction.read(folder / layout.MANIFEST_FILE) is None
    ):
        raise CheckFailed("corrupt", f"The plugin's files are missing from {folder}.")
    if found != shipped and not _is_first_shim(folder):
        raise CheckFailed("incompatible", f"The plugin's files in {folder} are not this release's.")


def _command(config: Row) -> list[str]:
    command = config.get("command", [config.get("executable", "afterword"), "engine", "dsh"])
    if not (command and isinstance(command, list) and all(isinstance(p, str) for p in command)):
        raise CheckFailed("corrupt", "The row's `command` is not a list of strings.")
    return command


def _inherited_environment() -> dict[str, str]:
    """Return the part of this process's environment that the shim would pass to the engine."""
    allowed = load_allowlist()
    exact, prefixes = {*allowed["names"], *allowed["integrations"]}, tuple(allowed["prefixes"])
    return {name: x for name, x in os.environ.items() if name in exact or name.startswith(prefixes)}


def _environment(config: Row) -> dict[str, str]:
    environment = _inherited_environment()
    if config.get("home") and isinstance(config["home"], str):
        environment["AFTERWORD_HOME"] = config["home"]
    return environment


def _check_engine(config: Row) -> str:
    settings = config.get("settings")
    hello = {"protocol": PROTOCOL, "interactive": False, "settings": _json_settings(settings)}
    with child_process.spawn(_command(config), _environment(config)) as engine:
        engine.send({"id": 1, "method": "hello", "params": hello})
        engine.send({"id": 2, "method": "check", "params": {}})
        if engine.result(1).get("protocol") != PROTOCOL:
            raise CheckFailed("incompatible", "The installed engine speaks another protocol.")
        report = engine.result(2)
    detail = str(report.get("detail", ""))
    if report.get("ok") is not True:
        raise CheckFailed(
            "corrupt", detail or "The engine's check failed.", child_process.SEE_STATUS
        )
    return detail


def _json_settings(settings: object) -> Row:
    """Return the settings without `!!js` values, which only the Harness can evaluate."""
    items = settings.items() if isinstance(settings, dict) else ()
    plain = {}
    for name, value in items:
        with suppress(TypeError):
            plain[str(name)] = json.loads(json.dumps(value))
    return plain
