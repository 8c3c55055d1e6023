"""What a check reports."""

import re
from dataclasses import dataclass

from afterword.errors import AfterwordError, HealthState, LibraryError


@dataclass(frozen=True)
class Check:
    name: str
    state: HealthState
    detail: str
    remedy: str | None = None
    complete: bool = True
    """False for one that was cut short or left out, which says nothing against its layer."""

    @property
    def is_healthy(self) -> bool:
        """Nothing was found broken, though something may not be set up."""
        return self.state in ("ok", "not connected") or not self.complete

    @classmethod
    def of_error(cls, name: str, error: AfterwordError) -> "Check":
        """An error's message is a sentence for the cause, and then the remedy."""
        cause, *remedy = re.split(r"(?<=\.) (?=[A-Z`])", str(error), maxsplit=1)
        state = error.state if isinstance(error, LibraryError) else "corrupt"
        return cls(name, state, cause, remedy[0] if remedy else "Correct it.")
