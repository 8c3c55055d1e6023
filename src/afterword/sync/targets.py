"""Sync targets (a folder, a Git remote or a relay's URL): parses one, and opens its transport."""

import re
from pathlib import Path

from afterword.errors import InvalidInput
from afterword.runtime.workspace import Workspace
from afterword.store.sync.state import SyncState
from afterword.sync.folder_transport import FolderTransport
from afterword.sync.git_transport import GitTransport
from afterword.sync.transport import Transport
from afterword.text.secrets import find_secrets

_GIT = "git+"
_URL = r"([a-z][a-z0-9+.-]*)://(?:([^/@]*)@)?(.*)"
_SCP = r"(?:[^/@]+@)?([^/:]{2,}):(?!//).+"


def parse_target(target: str, cwd: Path) -> str:
    """Validate and normalize a target. Raises InvalidInput.

    The result is `git+` and an address, a relay's URL, or a folder's absolute path.
    """
    address = target.strip().removeprefix(_GIT)
    is_git = target.strip() != address or address.rstrip("/").endswith(".git")
    url, scp = re.fullmatch(_URL, address), re.fullmatch(_SCP, address)
    host = url[3] if url else scp[1] if scp else ""
    if not address or not address.isprintable() or "::" in address.partition("[")[0]:
        raise InvalidInput("That is no remote. Give a folder, a Git remote or a relay's URL.")
    if any(part.startswith("-") for part in (address, host, (url and url[2]) or "")):
        raise InvalidInput("A remote cannot begin with a dash. For such a folder, write ./-name.")
    if url and ((url[2] and (":" in url[2] or url[1] != "ssh")) or find_secrets(address)):
        raise InvalidInput(
            "The address holds credentials. Leave them out, and use an SSH key or one of Git's "
            "credential helpers."
        )
    if url and url[1] in ("http", "https"):
        return _GIT + address if is_git else address.rstrip("/")
    if url and url[1] not in ("ssh", "git", "file"):
        raise InvalidInput(f"Afterword cannot sync over {url[1]}. Use a folder, Git or a relay.")
    if url or scp:
        return _GIT + address
    path = (cwd / Path(address).expanduser()).resolve()
    is_bare = (path / "HEAD").is_file() and (path / "objects").is_dir()
    return f"{_GIT}{path}" if is_git or is_bare else str(path)


def is_folder(target: str) -> bool:
    return Path(target).is_absolute()


def connect(target: str, workspace: Workspace) -> Transport:
    if target.startswith(_GIT):
        clone = workspace.runtime.locations.sync_clone
        return GitTransport(target.removeprefix(_GIT), clone)
    if is_folder(target):
        return FolderTransport(Path(target))
    from afterword.sync.relay_transport import RelayTransport  # Its HTTP client is slow to import.

    return RelayTransport(target, workspace)


def remote_names(workspace: Workspace) -> list[str]:
    """Return the configured remote, if any: it keeps, encrypted, what was sent before a purge."""
    with workspace.runtime.database.read() as tables:
        binding = SyncState(tables.connection).binding()
    return [binding.target] if binding else []
