"""The environment variables that an engine needs, for the hosts that pass on only some."""

import json
import os
from pathlib import Path

from afterword.locations import CONFIG_VARIABLE, HOME_VARIABLE, XDG_VARIABLES
from afterword.settings import OPTIONS, VARIABLE_PREFIX

# A data file, because the Harness's shim reads it too.
_ALLOWLIST_FILE = Path(__file__).with_name("dsh") / "bundle" / "environment.json"


def forwarded_names() -> list[str]:
    """Return the variables to forward, besides system ones like PATH that all hosts pass on."""
    settings = [VARIABLE_PREFIX + name.upper() for name in OPTIONS]
    path_variables = [*XDG_VARIABLES, "XDG_RUNTIME_DIR", HOME_VARIABLE, CONFIG_VARIABLE]
    return [*path_variables, *settings, *_load_allowlist()["integrations"]]


def for_harness_engine() -> dict[str, str]:
    """Return the part of this process's environment that the shim would pass to the engine."""
    allowed = _load_allowlist()
    exact, prefixes = {*allowed["names"], *allowed["integrations"]}, tuple(allowed["prefixes"])
    return {name: x for name, x in os.environ.items() if name in exact or name.startswith(prefixes)}


def _load_allowlist() -> dict[str, list[str]]:
    allowed: dict[str, list[str]] = json.loads(_ALLOWLIST_FILE.read_bytes())
    return allowed
