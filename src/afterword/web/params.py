"""Request parameters, from the query string or a JSON body."""

from collections.abc import Mapping

from afterword.errors import InvalidInput
from afterword.text.escaping import replace_invalid_characters


class RequestParams:
    """A request's parameters. A missing one reads as an empty string.

    A form sends every value as text, and only those of its editable fields that changed.
    """

    def __init__(self, values: Mapping[str, object]) -> None:
        self.values = {
            name: replace_invalid_characters(x) for name, x in values.items() if isinstance(x, str)
        }
        if len(self.values) != len(values):
            raise InvalidInput("Each value of a request must be text.")

    def __getitem__(self, name: str) -> str:
        return self.values.get(name, "")

    def get(self, name: str) -> str | None:
        return self.values.get(name)

    def number(self, name: str, default: int) -> int:
        try:
            return int(self[name] or default)
        except ValueError:
            raise InvalidInput(f"{name} must be a whole number.") from None

    @property
    def selected(self) -> dict[str, str]:
        """The selected memories, as a mapping from id to revision."""
        return self._revisions("shown")

    @property
    def shown_revisions(self) -> dict[str, str]:
        """The revision of every memory that the form showed: its own, `beside` and the selected."""
        return {self["id"]: self["revision"], **self._revisions("beside"), **self.selected}

    def _revisions(self, name: str) -> dict[str, str]:
        """Parse a parameter of space-separated `ID:REVISION` pairs."""
        return {id: revision for id, _, revision in (x.partition(":") for x in self[name].split())}

    @property
    def page(self) -> int:
        return self.number("page", 1)


def required(params: RequestParams, name: str) -> str:
    """Return a parameter that must not be blank. A blank path would mean the working directory."""
    if not params[name].strip():
        raise InvalidInput("The field is empty. Fill it in.")
    return params[name].strip()
