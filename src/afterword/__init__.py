"""Long-term memory for coding agents.

with afterword.open(cwd=".") as memory:
    memory.remember("Staging listens on port 8443.")
    print(memory.context("Which port does staging use?").text)
"""

from afterword.errors import AfterwordError
from afterword.library import Library, open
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
