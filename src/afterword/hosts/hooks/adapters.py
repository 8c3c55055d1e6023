"""Finds the hook adapter of the host that a hook's command names."""

from collections.abc import Sequence

from afterword.errors import InvalidInput
from afterword.host_specs.hook_adapter import HookAdapter, Output
from afterword.host_specs.registry import HOOK_ADAPTERS, either
from afterword.text.display import truncate

_MAX_CAUSE_CHARACTERS = 500


def find_dialect(arguments: Sequence[str]) -> HookAdapter:
    for host, adapter in HOOK_ADAPTERS.items():
        if host in map(str.lower, arguments):
            return adapter
    raise InvalidInput(f"`afterword hook` takes the host's name: {either([*HOOK_ADAPTERS])}.")


def unavailable_output(event: str, cause: str) -> Output:
    """Return the hook output that reports a failure to the person and the model."""
    notice = f"Memory: unavailable. {truncate(cause, _MAX_CAUSE_CHARACTERS)}"
    return next(iter(HOOK_ADAPTERS.values())).failure_output(event, notice)
