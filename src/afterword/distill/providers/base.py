"""What every provider has in common, and which one a session goes to."""

import pkgutil
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from afterword.distill.request import ModelRequest
from afterword.host_specs.registry import HOST_SPECS
from afterword.settings import Settings
from afterword.store.distill_queue import QueuedSession

CHEAP = "cheap"
"""The value of `distill_model` that asks for the host's small model."""
CHEAP_MODEL = re.compile(r"\b(?:flash|haiku|luna|mini)\b")
"""Matches the names that makers give their small models."""


class Completion(NamedTuple):
    """A model's answer. A count of tokens is 0 if the provider gave none."""

    text: str
    sent: int = 0
    received: int = 0


class Call(NamedTuple):
    """A request, with what decides where it is sent."""

    request: ModelRequest
    session: QueuedSession
    settings: Settings
    folder: Path | None
    """The session's project folder, if it is known. Its settings may choose the provider."""


Provider = Callable[[Call], Completion]
"""Sends a request and waits for at most `distill_timeout`. Raises DistillError."""


def can_reach_model(host: str, settings: Settings) -> bool:
    """Whether any process can have the host's sessions distilled, and not only its plugin."""
    return bool(settings.distill_url or (host in HOST_SPECS and HOST_SPECS[host].model_provider))


def complete(call: Call) -> Completion:
    """Send a request to `distill_url`, or else to the model of the session's own host."""
    name = (
        "afterword.distill.providers.endpoint:complete"
        if call.settings.distill_url
        else HOST_SPECS[call.session.host].model_provider
    )
    provider: Provider = pkgutil.resolve_name(name or "")
    return provider(call)


def token_count(usage: object, *names: str) -> int:
    """Add up the named counts of a provider's usage report, which is untrusted input."""
    counts = [usage.get(name) for name in names] if isinstance(usage, dict) else []
    return sum(each for each in counts if type(each) is int and 0 < each < 2**32)


def value_at(value: Any, *keys: str | int) -> object:
    """Return a nested value of parsed JSON, or None if it has another shape."""
    try:
        for key in keys:
            value = value[key]
    except (LookupError, TypeError):
        return None
    return value
