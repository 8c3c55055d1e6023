"""One host's settings files, opened together and committed together.

`uninstall` removes the files, objects and lists that it leaves empty. The exceptions, which the
settings cannot show, are kept in a note beside them; most installations need none.
"""

import json
from contextlib import suppress
from pathlib import Path

from afterword.hosts import file_transaction
from afterword.hosts.installers.document import Document
from afterword.hosts.installers.json_document import JsonDocument
from afterword.hosts.installers.specs import HostSpec
from afterword.hosts.installers.toml_document import TomlDocument

NOTE = "afterword-uninstall.json"


def paths_of(place: HostSpec) -> list[Path]:
    folder = place.folder()
    return [place.servers_file(folder), *([folder / place.hooks_file] if place.hooks_file else [])]


class HostFiles:
    """Raises HostError if any of them cannot be read."""

    def __init__(self, place: HostSpec) -> None:
        self._folder = place.folder()
        self._hollows: dict[str, dict[str, str]] = {}
        self._made = sum(not each.exists() for each in (self._folder, *self._folder.parents))
        # Without the note, the most that is lost is an empty object.
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            note = json.loads(file_transaction.read(self._folder / NOTE) or b"")
            self._hollows = {
                name: {key: str(text) for key, text in parts.items()}
                for name, parts in note["empty"].items()
            }
            self._made = int(note["folders"])
        self._documents = [self._open(path) for path in paths_of(place)]
        self.servers = self._documents[0]
        self.hooks = self._documents[1] if place.hooks_file else None

    def commit(self, *, is_installed: bool, dry_run: bool) -> tuple[str, ...]:
        contents = {document.path: document.content() for document in self._documents}
        hollows = {name: parts for name, parts in self._hollows.items() if parts}
        note = f"{json.dumps({'empty': hollows, 'folders': self._made}, indent=2)}\n".encode()
        is_needed = is_installed and (hollows or self._made)
        contents[self._folder / NOTE] = note if is_needed else None
        return file_transaction.commit(contents, dry_run=dry_run)

    def remove_made_folders(self) -> None:
        with suppress(OSError):
            for folder in (self._folder, *self._folder.parents)[: self._made]:
                folder.rmdir()

    def _open(self, path: Path) -> Document:
        kind = TomlDocument if path.suffix == ".toml" else JsonDocument
        return kind(path, self._hollows.setdefault(path.name, {}))
