"""Every error that Afterword raises. Each message names the cause and the remedy.

AfterwordError
├── InvalidInput          bad text, argument, file or setting
│   ├── SecretRefused
│   ├── TooLong
│   └── InvalidSetting
├── NotFound              no such id in this scope
│   └── AmbiguousId
├── Refused               a write rule, the mode or the caller's role forbids it
│   ├── Outdated
│   └── OverBudget
├── LibraryError          the library cannot be used
│   ├── LibraryLocked     its key is missing or wrong
│   ├── LibraryMissing
│   ├── LibraryDamaged
│   ├── LibraryTooNew
│   ├── LibraryBusy
│   └── UnsafePath
├── LegacyError           a TencentDB database cannot be read
├── ModelError            the embedding model cannot be installed or run
├── RemoteError           the remote search endpoint gave no usable answer
├── DistillError          the person's model gave no usable notes
│   ├── NotSent
│   │   └── ProviderUnknown
│   └── DailyLimitReached
├── SyncError             a remote is out of reach, or contains something that does not verify
└── HostError             a host's files cannot be read or changed
"""

from typing import ClassVar, Literal

HealthState = Literal[
    "ok", "not connected", "locked", "unsafe path", "incompatible", "corrupt", "timeout"
]

RESTORE_REMEDY = "Restore the library from a copy: `afterword backup --list` shows the known ones."
SALVAGE_REMEDY = "Run `afterword doctor --fix`, which salvages every record that can be read."


class AfterwordError(Exception):
    """The base class of every Afterword error."""


class InvalidInput(AfterwordError):
    """A text, argument, file or setting is not acceptable. Nothing was written."""


class SecretRefused(InvalidInput):
    """A memory contains a secret."""


class TooLong(InvalidInput):
    """A text, title or label exceeds its length limit."""


class InvalidSetting(InvalidInput):
    """A setting cannot have that value."""


class NotFound(AfterwordError):
    """No record in this scope has the id."""


class AmbiguousId(NotFound):
    """Several records begin with the id prefix."""


class Refused(AfterwordError):
    """A write rule, the mode or the caller's role forbids the request."""


class Outdated(Refused):
    """The memory has changed since the caller saw it."""


class OverBudget(Refused):
    """Pinned memories and rules would take more than `pinned_bytes`."""


class LibraryError(AfterwordError):
    """The library cannot be used. `state` is a stable word for the cause."""

    state: ClassVar[HealthState] = "unsafe path"


class LibraryLocked(LibraryError):
    """The key is missing or does not open the library."""

    state = "locked"


class LibraryMissing(LibraryError):
    """A library that existed before is now missing or empty."""

    state = "corrupt"


class LibraryDamaged(LibraryError):
    """The file is corrupt, or is not a library."""

    state = "corrupt"


class LibraryTooNew(LibraryError):
    """A newer release wrote the library."""

    state = "incompatible"


class LibraryBusy(LibraryError):
    """Timed out waiting for another process to release the write lock."""

    state = "timeout"


class UnsafePath(LibraryError):
    """The library or key is not a regular file of this user."""


class LegacyError(AfterwordError):
    """A TencentDB database cannot be read. The library is not affected."""

    def __init__(self, state: HealthState, message: str) -> None:
        super().__init__(message)
        self.state: HealthState = state


class ModelError(AfterwordError):
    """The embedding model cannot be installed or run. Keyword search is not affected."""


class RemoteError(AfterwordError):
    """The remote search endpoint gave no usable answer. Local recall is not affected."""


class DistillError(AfterwordError):
    """The person's model gave no usable answer. Nothing was stored, and it can be asked again."""


class NotSent(DistillError):
    """The request did not reach the model, or was turned away, so it cost nothing."""


class ProviderUnknown(NotSent):
    """It cannot be told which provider had this session, so it goes to none."""


class DailyLimitReached(DistillError):
    """The request would take the day's tokens past `distill_daily_tokens`."""


class HostError(AfterwordError):
    """A host's files cannot be found, read or changed."""


class SyncError(AfterwordError):
    """A remote cannot be reached, refuses a request, or has data that fails verification."""


def cause_of(error: BaseException) -> str:
    """Return one line that tells a host why its request failed."""
    if isinstance(error, AfterwordError):
        return " ".join(str(error).split())
    # Only the type, because the message could quote the prompt.
    return f"Internal error ({type(error).__name__}). Run `afterword doctor`."
