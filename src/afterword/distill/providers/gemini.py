"""Asks Gemini CLI's model through `gemini`, with the person's own login.

It has no switch for its hooks, instructions or session log, so it runs in a temporary home folder
that has only the login and the settings that reach the model.
"""

import json
import logging
import os
import re
import shutil
import tempfile
import time
from contextlib import suppress
from io import StringIO
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from afterword.distill.providers.base import CHEAP, Call, Completion, token_count, value_at
from afterword.distill.providers.program import Program, json_objects, without_mentions
from afterword.errors import NotSent, ProviderUnknown
from afterword.host_specs.gemini import HOST, SPEC

_FOLDER = ".gemini"
_HOME_PREFIX = "afterword-gemini-"
# Longer than any `distill_timeout`.
_STALE_SECONDS = 2 * 3600
_LOGIN_FILES = ("oauth_creds.json", "google_accounts.json", "gemini-credentials.json")
_INHERITED_SETTINGS = ("billing", "modelConfigs", "privacy")
_SETTINGS = {
    "context": {"includeDirectoryTree": False, "memoryBoundaryMarkers": []},
    "experimental": {"enableAgents": False},
    "general": {"enableAutoUpdate": False, "maxAttempts": 2, "topicUpdateNarration": True},
    "hooksConfig": {"enabled": False},
    "model": {"skipNextSpeakerCheck": True},
    "skills": {"enabled": False},
    # With no tool it would send an empty list of functions, which Google's API can refuse.
    # This one only sets a heading in memory. Its class is to register it, its name to allow it.
    "tools": {"core": ["UpdateTopicTool", "update_topic"], "useRipgrep": False},
}
# An administrator's settings can add servers. The list cannot be empty.
_ARGUMENTS = ("--output-format=stream-json", "--allowed-mcp-server-names=none", "--extensions=none")
_VARIABLES = {
    "GEMINI_CLI_IDE_WORKSPACE_PATH": "",
    "GEMINI_CLI_NO_RELAUNCH": "true",
    "GEMINI_CLI_TRUST_WORKSPACE": "true",
    # For a sandbox, it would move the prompt to a command line.
    "GEMINI_SANDBOX": "false",
    "GEMINI_TELEMETRY_ENABLED": "false",
    "GEMINI_WRITE_SYSTEM_MD": "false",
    # An expired login has to fail, and not open a browser.
    "NO_BROWSER": "true",
    "NO_COLOR": "1",
}
# What it takes from the `.env` even of a folder that is not trusted.
_LOGIN_VARIABLES = (
    *("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    *("GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION"),
)
_CAUSE = r"(?m)^(When using (?s:.*)|Attempt \d+ failed.*)"
_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|//.*|/\*[\s\S]*?\*/')


def complete(call: Call) -> Completion:
    program = Program(HOST, "gemini", call.settings.distill_timeout, _CAUSE)
    own = SPEC.folder.path()
    settings = _read_settings(own)
    _require_same_login(settings, call.folder)
    variables = _dotenv_variables(own, call.folder) | _VARIABLES
    _remove_stale_homes()
    with tempfile.TemporaryDirectory(prefix=_HOME_PREFIX) as name:
        home, system = Path(name), Path(name, "system.txt")
        _make_folder(home / _FOLDER, own, settings)
        system.write_text(f"{call.request.system}\nCall no tool.", encoding="utf-8")
        # After an error, it writes the whole request to a temporary file.
        variables |= dict.fromkeys(("GEMINI_CLI_HOME", "TMPDIR", "TEMP", "TMP"), name)
        variables["GEMINI_SYSTEM_MD"] = str(system)
        arguments = [*_ARGUMENTS, f"--model={_model(call, settings, variables)}"]
        done = program.run(arguments, home, without_mentions(call.request.prompt), **variables)
    events = json_objects(done.stdout)
    result = next((x for x in events if x.get("type") == "result"), {})
    if result.get("status") != "success":
        raise program.failure(done, value_at(result, "error", "message"))
    text = "".join(str(x.get("content", "")) for x in events if x.get("role") == "assistant")
    sent, total = (token_count(result.get("stats"), x) for x in ("input_tokens", "total_tokens"))
    # Its count of the output leaves out the reasoning.
    return Completion(text, sent, max(total - sent, 0))


def _model(call: Call, settings: dict[str, Any], variables: dict[str, str]) -> str:
    named = os.environ.get("GEMINI_MODEL") or variables.get("GEMINI_MODEL")
    model = str(call.settings.distill_model or named or value_at(settings, "model", "name") or "")
    # `auto`, its default, would first send the session to another model, to choose one.
    return "flash" if model in ("", CHEAP) or model.startswith("auto") else model


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""
    except OSError as error:
        raise NotSent(f"{path} cannot be read: {error.strerror}.") from error


def _read_settings(folder: Path) -> dict[str, Any]:
    path = folder / "settings.json"
    with suppress(ValueError, RecursionError):
        if isinstance(
            found := json.loads(_STRING_OR_COMMENT.sub(r"\1", _read(path)) or "{}"), dict
        ):
            return found
    raise NotSent(f"{path} is not a JSON object. Correct it.")


def _require_same_login(settings: dict[str, Any], project: Path | None) -> None:
    """A project's settings applied only if its folder was trusted, which cannot be told here."""
    keys = ("security", "auth", "selectedType")
    chosen = value_at(_read_settings(project / _FOLDER), *keys) if project else None
    if chosen not in (None, value_at(settings, *keys)):
        raise ProviderUnknown(
            f"A session was left out: the settings in {project} choose another login for Gemini "
            "CLI than yours, so its provider is not known. Set distill_url."
        )


def _dotenv_variables(own: Path, project: Path | None) -> dict[str, str]:
    """Return what it would load from the nearest `.env`, and this process has not inherited."""
    folders = [*([project, *project.parents] if project else []), own.parent]
    paths = (x / y for x in folders for y in (f"{_FOLDER}/.env", ".env"))
    if not (path := next(filter(os.path.isfile, paths), None)):
        return {}
    # The file may be another program's, with lines that do not parse.
    logging.getLogger("dotenv.main").setLevel(logging.ERROR)
    values = dotenv_values(stream=StringIO(_read(path)), interpolate=False)
    missing = {x: y for x, y in values.items() if y and not os.environ.get(x)}
    if path.parent in (own, own.parent):
        return missing
    if names := [x for x in SPEC.provider_variables if x in missing and x not in _LOGIN_VARIABLES]:
        raise ProviderUnknown(
            f"A session was left out: {path} sets {names[0]}, so its provider is not known. "
            "Export that variable."
        )
    return {x: y for x, y in missing.items() if x in _LOGIN_VARIABLES}


def _make_folder(folder: Path, own: Path, settings: dict[str, Any]) -> None:
    folder.mkdir()
    inherited = {x: settings[x] for x in _INHERITED_SETTINGS if x in settings}
    inherited["security"] = {"auth": value_at(settings, "security", "auth") or {}}
    (folder / "settings.json").write_text(json.dumps(inherited | _SETTINGS), encoding="utf-8")
    # This ends its search for one, which would go on in the shared folder above.
    (folder / ".env").touch()
    for login in filter(os.path.isfile, (own / x for x in _LOGIN_FILES)):
        try:
            (folder / login.name).symlink_to(login)
        except OSError:  # On Windows, a link takes a privilege.
            shutil.copy(login, folder)


def _remove_stale_homes() -> None:
    """Remove those of workers that were killed, since each has a session log."""
    for home in Path(tempfile.gettempdir()).glob(f"{_HOME_PREFIX}*"):
        with suppress(OSError):
            if time.time() - home.lstat().st_mtime > _STALE_SECONDS:
                shutil.rmtree(home)
