"""The environment variables that an engine needs, for the hosts that pass on only some."""

import json
import os
from pathlib import Path

from afterword.locations import CONFIG_VARIABLE, HOME_VARIABLE
from afterword.settings import OPTIONS, VARIABLE_PREFIX

FOLDERS = ("XDG_DATA_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME")
"""They move the library, the key and the model."""

# A data file, because the Harness's shim reads it too.
_ALLOWED = Path(__file__).with_name("dsh") / "bundle" / "environment.json"


def names() -> list[str]:
    """Beyond the system's own, such as PATH, which every host passes on."""
    settings = [VARIABLE_PREFIX + name.upper() for name in OPTIONS]
    places = [*FOLDERS, "XDG_RUNTIME_DIR", HOME_VARIABLE, CONFIG_VARIABLE]
    return [*places, *settings, *_allowed()["integrations"]]


def for_harness_engine() -> dict[str, str]:
    """What the shim would pass on from this process."""
    allowed = _allowed()
    exact, prefixes = {*allowed["names"], *allowed["integrations"]}, tuple(allowed["prefixes"])
    return {name: x for name, x in os.environ.items() if name in exact or name.startswith(prefixes)}


def _allowed() -> dict[str, list[str]]:
    allowed: dict[str, list[str]] = json.loads(_ALLOWED.read_bytes())
    return allowed
