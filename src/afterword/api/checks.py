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
        state = error.state if isinstance(error, LibraryError) else "corrupt"
        return cls.of_message(name, state, str(error))

    @classmethod
    def of_message(cls, name: str, state: HealthState, message: str) -> "Check":
        """The message is a sentence for the cause, and then the remedy."""
        cause, *remedy = re.split(r"(?<=\.) (?=[A-Z`])", message, maxsplit=1)
        usual = None if state == "ok" else "Correct it."
        return cls(name, state, cause, remedy[0] if remedy else usual)
