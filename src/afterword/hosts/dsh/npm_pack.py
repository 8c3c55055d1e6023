"""Builds the Harness plugin as a reproducible npm package, without clock, owner or settings."""

import gzip
import io
import json
import tarfile
from pathlib import Path

from afterword.hosts import file_transaction
from afterword.hosts.dsh import layout
from afterword.hosts.dsh.manifest import manifest
from afterword.settings import Settings

_EXTRA_FILES = (layout.PATCH_FILE, "LICENSE", "icon.svg", "locale/*.json")
# The date that npm gives every packed file. Some tools take a date of zero for a missing one.
_PACKED_AT = 499_162_500


def write(target: Path, *, repository: str | None = None) -> Path:
    """Write to `target` if it ends in .tgz, or else into that folder. Raises HostError."""
    contents = _contents(repository)
    if target.suffix != ".tgz":
        target /= f"{layout.PACKAGE}-{version()}.tgz"
    file_transaction.commit({target: _archive(contents)})
    return target


def version() -> str:
    return str(json.loads(layout.bundle_files()["package.json"])["version"])


def _contents(repository: str | None) -> dict[str, bytes]:
    contents = layout.bundle_files()
    for pattern in _EXTRA_FILES:
        for path in layout.BUNDLE.glob(pattern):
            contents[path.relative_to(layout.BUNDLE).as_posix()] = path.read_bytes()
    # From the defaults, since a package must not carry the settings of whoever built it.
    contents[layout.MANIFEST_FILE] = _json(manifest(Settings()))
    if repository:
        source = {"repository": {"type": "git", "url": repository}}
        contents["package.json"] = _json(json.loads(contents["package.json"]) | source)
    # Git may have checked the files out with Windows line endings.
    return {name: content.replace(b"\r\n", b"\n") for name, content in contents.items()}


def _json(value: object) -> bytes:
    return f"{json.dumps(value, indent=2)}\n".encode()


def _archive(contents: dict[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with (
        gzip.GzipFile(fileobj=packed, mode="wb", mtime=0) as stream,
        tarfile.open(fileobj=stream, mode="w", format=tarfile.USTAR_FORMAT) as archive,
    ):
        for name, content in sorted(contents.items()):
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size, entry.mtime = len(content), _PACKED_AT
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()
