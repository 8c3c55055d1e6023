"""The environment variables that an engine needs, for the hosts that pass on only some."""

import json
from pathlib import Path

from afterword.locations import CONFIG_VARIABLE, HOME_VARIABLE, PLUGIN_VARIABLES, XDG_VARIABLES
from afterword.settings import OPTIONS, VARIABLE_PREFIX

# A data file, because the Harness's shim reads it too.
_ALLOWLIST_FILE = Path(__file__).parent / "dsh/bundle/environment.json"


def forwarded_names() -> list[str]:
    """Return the variables to forward, besides system ones like PATH that all hosts pass on."""
    return [*_own_names(), *load_allowlist()["integrations"]]


def library_names() -> list[str]:
    """Return the variables on which it depends which library a process uses, and how."""
    return ["HOME", *PLUGIN_VARIABLES, *_own_names()]


def load_allowlist() -> dict[str, list[str]]:
    """Return the `names`, `prefixes` and `integrations` that a plugin passes to its engine."""
    allowed: dict[str, list[str]] = json.loads(_ALLOWLIST_FILE.read_bytes())
    return allowed


def _own_names() -> list[str]:
    settings = [VARIABLE_PREFIX + name.upper() for name in OPTIONS]
    return [*XDG_VARIABLES, "XDG_RUNTIME_DIR", HOME_VARIABLE, CONFIG_VARIABLE, *settings]
