"""The relay's own errors. It imports nothing of the library, so they are not AfterwordErrors."""


class SetupError(Exception):
    """The relay cannot start. The message names the cause and the remedy."""


class Refusal(Exception):
    """A request is not carried out. The message is for the person at the client."""

    def __init__(self, status: int, message: str, *, retry_after: int | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
