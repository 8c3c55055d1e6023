"""Long-term memory for coding agents.

with afterword.open(cwd=".") as memory:
    memory.remember("Staging listens on port 8443.")
    print(memory.context("Which port does staging use?").text)
"""

from importlib import import_module

TYPE_CHECKING = False  # Importing `typing` takes as long as starting Python.

if TYPE_CHECKING:
    from afterword.api.library import Library, open
    from afterword.errors import AfterwordError
    from afterword.records import Context, Detail, Hit, Kind, Memory, Message, Outcome, State, Trust

__all__ = [
    "AfterwordError",
    "Context",
    "Detail",
    "Hit",
    "Kind",
    "Library",
    "Memory",
    "Message",
    "Outcome",
    "State",
    "Trust",
    "open",
]


def __getattr__(name: str) -> object:
    # Imported lazily: hooks and the embedding worker import this package but need little of it.
    if name not in __all__:
        raise AttributeError(f"module 'afterword' has no attribute {name!r}")
    module = {"AfterwordError": "errors", "Library": "api.library", "open": "api.library"}.get(
        name, "records"
    )
    return getattr(import_module(f"afterword.{module}"), name)
