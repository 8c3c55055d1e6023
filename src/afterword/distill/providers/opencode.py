"""Asks OpenCode's model through `opencode run`, at the provider that the session itself used."""

import json
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from afterword.distill.providers.base import CHEAP, Call, Completion, token_count, value_at
from afterword.distill.providers.program import Program, json_objects, without_mentions
from afterword.errors import LegacyError, NotSent, ProviderUnknown
from afterword.host_specs.opencode import HOST
from afterword.host_specs.spec import Folder
from afterword.store.external import readonly_sqlite

_AGENT = "afterword-notes"
# With a title, the session is not sent to a second model for one.
_ARGUMENTS = ("run", "--format=json", f"--agent={_AGENT}", "--title=Notes")
_NO_TOOLS = {"*": "deny"}
_DISABLED = "AUTOCOMPACT AUTOUPDATE CLAUDE_CODE EXTERNAL_SKILLS LSP_DOWNLOAD MODELS_FETCH"
# The person's plugins run as they did in the session, since one may decide where a request goes.
_VARIABLES = {
    **{f"OPENCODE_DISABLE_{name}": "1" for name in _DISABLED.split()},
    "OPENCODE_DB": ":memory:",
    "AFTERWORD_OPENCODE_PLUGIN": "off",
    "OPENCODE_LOG_LEVEL": "ERROR",
    "OPENCODE_PRINT_LOGS": "1",
    "OPENCODE_PERMISSION": json.dumps(_NO_TOOLS),
}
_SETTINGS = {"share": "disabled", "snapshot": False, "experimental": {"openTelemetry": False}}
_CAUSE = r'(?m)(?:^Error: |\berror="?)([^"\n]+)'
_SETTINGS_VARIABLE = "OPENCODE_CONFIG_CONTENT"
_FOLDER_VARIABLE = "OPENCODE_CONFIG_DIR"
_PROJECT_FILES = [f"{x}opencode.{y}" for x in ("", ".opencode/") for y in ("json", "jsonc")]

_DATA_FOLDER = Folder(".local/share/opencode", "XDG_DATA_HOME", "opencode")
_READ_SECONDS = 10.0
_LAST_PROMPT = """
    SELECT data ->> '$.model.providerID', data ->> '$.model.modelID', directory
    FROM message JOIN session ON session.id = session_id
    WHERE session_id = ? AND data ->> 'role' = 'user'
    ORDER BY message.time_created DESC, message.id DESC LIMIT 1"""


class _Origin(NamedTuple):
    """Where a session's last prompt went, with the conversation before it."""

    provider: str
    model: str
    folder: Path


def complete(call: Call) -> Completion:
    program = Program(HOST, "opencode", call.settings.distill_timeout, _CAUSE)
    origin = _origin(call.session.session)
    with tempfile.TemporaryDirectory(prefix="afterword-") as name:
        folder, variables = origin.folder, _variables(origin, Path(name))
        resolved = program.query(["debug", "config"], folder, **variables)
        agent = {"mode": "primary", "prompt": call.request.system, "permission": _NO_TOOLS}
        servers = {x: {"enabled": False} for x in resolved.get("mcp", ())}
        settings = _inherited_settings() | _SETTINGS | {"agent": {_AGENT: agent}, "mcp": servers}
        variables[_SETTINGS_VARIABLE] = json.dumps(settings)
        model = _chosen_model(call.settings.distill_model, origin, resolved.get("small_model"))
        arguments = [*_ARGUMENTS, f"--model={origin.provider}/{model}"]
        done = program.run(arguments, folder, without_mentions(call.request.prompt), **variables)
    events = json_objects(done.stdout)
    errors = [x.get("error") for x in events if x.get("type") == "error"]
    steps = [value_at(x, "part", "tokens") for x in events if x.get("type") == "step_finish"]
    if errors or not steps:
        # For an error of its own, such as a missing model, the message only refers to its log.
        is_logged = value_at(errors, 0, "name") == "UnknownError" and done.stderr
        raise program.failure(done, None if is_logged else value_at(errors, 0, "data", "message"))
    texts = [value_at(x, "part", "text") for x in events if x.get("type") == "text"]
    cached = sum(token_count(value_at(x, "cache"), "read", "write") for x in steps)
    return Completion(
        str(value_at(texts, -1) or ""),
        cached + sum(token_count(x, "input") for x in steps),
        sum(token_count(x, "output", "reasoning") for x in steps),
    )


def _origin(session: str) -> _Origin:
    """Read it from OpenCode's database. Given no model, OpenCode would choose a provider."""
    data, named = _DATA_FOLDER.path(), os.environ.get("OPENCODE_DB")
    deadline = time.monotonic() + _READ_SECONDS
    # A preview release has a database of its own.
    for path in filter(Path.is_file, [data / named] if named else data.glob("opencode*.db")):
        try:
            row = readonly_sqlite.read(
                path.resolve(), lambda x: x.execute(_LAST_PROMPT, (session,)).fetchone(), deadline
            )
        except LegacyError as error:
            raise NotSent(f"OpenCode's sessions in {path} cannot be read.") from error
        # The folder's settings may have given the provider another address.
        if row and all(isinstance(x, str) and x for x in row) and Path(row[2]).is_dir():
            return _Origin(row[0], row[1], Path(row[2]))
    raise ProviderUnknown(
        "A session was left out: OpenCode's record of it or its folder, which say which provider "
        "had it, is gone."
    )


def _variables(origin: _Origin, scratch: Path) -> dict[str, str]:
    """Return those under which it reaches the provider, and reads the fewest instruction files."""
    variables = _VARIABLES | {"PWD": str(origin.folder)}
    # One switch covers a project's settings and its instructions.
    if not _configures_provider(origin):
        variables["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
    # This moves the user-level AGENTS.md, while the user-level settings still apply.
    if not os.environ.get(_FOLDER_VARIABLE):
        variables[_FOLDER_VARIABLE] = str(scratch)
        # Without these it would download a package into the folder.
        (scratch / "node_modules").mkdir()
        locked = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
        (scratch / "package-lock.json").write_text(json.dumps(locked), encoding="utf-8")
    return variables


def _configures_provider(origin: _Origin) -> bool:
    """Whether the project's settings or plugins may define the provider, or change its address."""
    folders, name = (origin.folder, *origin.folder.parents), f'"{origin.provider}"'.encode()
    for path in (x / y for x in folders for y in _PROJECT_FILES):
        with suppress(OSError):
            if path.is_file() and any(x in path.read_bytes() for x in (name, b'"plugin"')):
                return True
    return any(next(x.glob(".opencode/plugin*/*"), None) for x in folders)


def _inherited_settings() -> dict[str, Any]:
    """Return the settings in the variable that ours replace, since they may define the provider."""
    with suppress(ValueError, RecursionError):
        if isinstance(settings := json.loads(os.environ.get(_SETTINGS_VARIABLE) or "{}"), dict):
            return settings
    raise NotSent(f"{_SETTINGS_VARIABLE} is not a plain JSON object. Remove its comments.")


def _chosen_model(setting: str | None, origin: _Origin, small: object) -> str:
    prefix = f"{origin.provider}/"
    if setting == CHEAP:
        setting = small if isinstance(small, str) and small.startswith(prefix) else None
    return setting.removeprefix(prefix) if setting else origin.model
