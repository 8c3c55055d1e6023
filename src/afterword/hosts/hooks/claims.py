"""Lets only one process handle an event that the host sends to both the server and a command."""

import os
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Literal

from afterword.files import make_private_folder
from afterword.host_specs.fields import Fields, text
from afterword.host_specs.hook_adapter import HookAdapter
from afterword.locations import Locations

# Longer than the host waits for either of the two.
_SECONDS = 20.0
_IDS = ("prompt_id", "turn_id", "source")


def claim(
    locations: Locations,
    adapter: HookAdapter,
    fields: Fields,
    claimant: Literal["server", "command"],
) -> bool:
    """Return whether to handle the event, which is not so if the other claimant came first."""
    name = text(fields, "hook_event_name")
    sent = {x: text(fields, x) for x in adapter.served_events.get(name, ())}
    # Only a length stands for a prompt, which may be private.
    size = len(sent.get("prompt") or sent.get("last_assistant_message", ""))
    parts = [text(fields, "session_id"), name, *map(sent.get, _IDS), size]
    path = locations.hooks / "claims" / f"{zlib.crc32(ascii(parts).encode()):08x}"
    # Twice is better than never.
    with suppress(OSError):
        _remove_expired(path.parent)
        try:
            file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except FileExistsError:
            if path.read_bytes() != claimant.encode():
                path.unlink()
                return False
            # An event just like an earlier one, for which the other claimant never came.
            path.touch()
        else:
            with os.fdopen(file, "wb") as opened:
                opened.write(claimant.encode())
    return True


def _remove_expired(folder: Path) -> None:
    if not folder.is_dir():
        make_private_folder(folder.parent)
        folder.mkdir(exist_ok=True)
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            if abs(time.time() - path.stat().st_mtime) > _SECONDS:
                path.unlink()
