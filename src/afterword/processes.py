"""Starts one of the package's modules as a process that outlives this one."""

import sys
from contextlib import suppress
from pathlib import Path


def start_detached(module: str, *arguments: str, stdin: bytes = b"") -> None:
    """Start the module, and give it a short input. A failure to start is ignored."""
    import subprocess  # Slow to import, and seldom needed.
    import threading

    with suppress(OSError):
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, *arguments],
            # A host waits until a hook's pipes are closed, and may end its process group.
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            cwd=Path(sys.executable).anchor,
        )
        threading.Thread(target=process.wait, daemon=True).start()
        assert process.stdin
        with process.stdin:
            process.stdin.write(stdin)
