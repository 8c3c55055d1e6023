"""Base class for editing a host's settings file, preserving its BOM and line endings."""

import codecs
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from afterword.errors import HostError
from afterword.host_specs.spec import Keys
from afterword.hosts import file_transaction


class Document(ABC):
    """A settings file, as text and as a parsed value.

    Edits stay in memory until `content` is committed. Every method may raise HostError.
    """

    def __init__(self, path: Path, empty_containers: dict[str, str]) -> None:
        self.path = path
        self.empty_containers = empty_containers
        """The original text of each container that existed but was empty before we added to it."""
        self.original = file_transaction.read(path)
        content = self.original or b""
        self._bom = codecs.BOM_UTF8 if content.startswith(codecs.BOM_UTF8) else b""
        self._is_crlf = 0 < content.count(b"\r\n") == content.count(b"\n")
        self.exists = self.original is not None
        try:
            text = content.decode("utf-8-sig")
            self.text = text.replace("\r\n", "\n") if self._is_crlf else text
            self.value = self._parse(self.text)
        except UnicodeDecodeError as error:
            raise self.edit_error("is not saved as UTF-8") from error
        except (ValueError, RecursionError) as error:
            raise self.edit_error(f"cannot be parsed ({error})") from error

    def content(self) -> bytes | None:
        """Return the bytes to write, or None if the file should not exist."""
        # A link's target is not ours to remove.
        if not self.exists and (self.original is None or not self.path.is_symlink()):
            return None
        return self._bom + self.text.replace("\n", "\r\n" if self._is_crlf else "\n").encode()

    def get(self, keys: Keys) -> Any:
        """Return the value at `keys`, or None."""
        value: Any = self.value
        for depth, key in enumerate(keys):
            kind: type[Any] = list if isinstance(key, int) else dict
            if not isinstance(value, kind):
                raise self.shape_error(keys[:depth])
            try:
                value = value[key]
            except LookupError:
                return None
        return value

    def shape_error(self, keys: Keys) -> HostError:
        return self.edit_error(f"has an unexpected kind of value at `{'.'.join(map(str, keys))}`")

    def edit_error(self, problem: str) -> HostError:
        return HostError(f"{self.path} {problem}. Correct it and try again; no file was changed.")

    @abstractmethod
    def put(self, keys: Keys, value: Any) -> None:
        """Set a value, making its parents. An index past the end of a list appends."""

    @abstractmethod
    def remove(self, keys: Keys) -> None:
        """Undo `put`: remove a value that exists, and the parents that were made for it."""

    @abstractmethod
    def _parse(self, text: str) -> dict[str, Any]:
        """Parse the text. Raises ValueError."""

    def _set_text(self, text: str) -> None:
        try:
            self.value = self._parse(text)
        except ValueError as error:
            raise self.edit_error("is laid out in a way that cannot be edited safely") from error
        self.text, self.exists = text, True
