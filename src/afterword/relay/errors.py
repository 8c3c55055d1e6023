"""The relay's errors. They are not AfterwordErrors, since it imports nothing of the library."""


class SetupError(Exception):
    """The relay cannot start. The message names the cause and the remedy."""


class Refusal(Exception):
    """A refused request, with its HTTP status. The message is shown to the person at the client."""

    def __init__(self, status: int, message: str, *, retry_after: int | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
