"""The result type of the doctor's health checks."""

import re
from dataclasses import dataclass

from afterword.errors import AfterwordError, HealthState, LibraryError


@dataclass(frozen=True)
class Check:
    """The result of one health check."""

    name: str
    state: HealthState
    detail: str
    remedy: str | None = None
    complete: bool = True
    """False if the check was cut short or skipped, which does not count as a failure."""

    @property
    def is_healthy(self) -> bool:
        """Whether nothing was found broken, though something may not be set up."""
        return self.state in ("ok", "not connected") or not self.complete

    @classmethod
    def of_error(cls, name: str, error: AfterwordError) -> "Check":
        state = error.state if isinstance(error, LibraryError) else "corrupt"
        return cls.of_message(name, state, str(error))

    @classmethod
    def of_message(cls, name: str, state: HealthState, message: str) -> "Check":
        """Split `message` into its first sentence, the cause, and the rest, the remedy."""
        cause, *remedy = re.split(r"(?<=\.) (?=[A-Z`])", message, maxsplit=1)
        usual = None if state == "ok" else "Correct it."
        return cls(name, state, cause, remedy[0] if remedy else usual)
