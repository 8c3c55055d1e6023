"""Reads from Codex's settings whether it will run Afterword's hooks."""

import hashlib
import json
import os
import re
from typing import Any

from afterword.hosts.installers import hook_entries
from afterword.hosts.installers.document import Document


def why_skipped(settings: Document, hooks: Document) -> str | None:
    """Return why Codex will skip the hooks, or None if it will run all of them."""
    features = _table(settings.get(("features",)))
    if features.get("hooks", features.get("codex_hooks")) is False:
        return f"Hooks are turned off under [features] in {settings.path}."
    states = _states(settings, hooks)
    for keys, handler in hook_entries.find(hooks).items():
        event = re.sub(r"(?<=.)(?=[A-Z])", "_", str(keys[1])).lower()
        state = states.get(f"{event}:{keys[2]}:{keys[4]}", {})
        if state.get("enabled") is False:
            return f"The {keys[1]} hook is disabled in Codex."
        if not (trusted := state.get("trusted_hash")):
            return "The hooks are installed, but not trusted yet."
        # Codex normalizes any other field in its own way before it hashes.
        is_plain = handler.keys() == {"type", "command", "timeout"}
        if is_plain and len(hooks.get(keys[:3])) == 1 and trusted != _hash(event, handler):
            return "The hooks have changed since you trusted them."
    return None


def _states(settings: Document, hooks: Document) -> dict[str, dict[str, Any]]:
    """Return Codex's trust state by `event:group:handler`. Its own keys begin with the path."""
    states = {}
    for key, state in _table(settings.get(("hooks", "state"))).items():
        path, *position = key.rsplit(":", 3)
        if "\0" not in path and os.path.realpath(path) == os.path.realpath(hooks.path):
            states[":".join(position)] = _table(state)
    return states


def _hash(event: str, handler: hook_entries.Handler) -> str:
    identity = {"event_name": event, "hooks": [{**handler, "async": False}]}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(text.encode(errors='replace')).hexdigest()}"


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
