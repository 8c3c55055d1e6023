"""The `afterword` command line: entry point, and one module for each group of commands."""

import gc
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from afterword.errors import AfterwordError as AfterwordError


def main(arguments: list[str] | None = None) -> None:
    """Run a command."""
    is_own_process = arguments is None
    arguments = sys.argv[1:] if arguments is None else arguments
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A legacy code page cannot encode most of what people store.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    if arguments[:1] == ["hook"] and not {"-h", "--help"} & {*arguments}:
        # Bypass Typer: its exit code 2 for a usage error would block the person's prompt.
        from afterword.hosts.hooks import entry

        (entry.main if is_own_process else entry.run)(arguments[1:])
        return
    with _gc_paused() if is_own_process else nullcontext():
        from afterword.cli import exit_codes, fast_path

    with exit_codes.exit_on_error(as_json="--json" in arguments):
        if not fast_path.try_run(arguments):
            from afterword.cli.app import root_command

            root_command()(arguments, prog_name="afterword")


@contextmanager
def _gc_paused() -> Iterator[None]:
    """Disable garbage collection for the block, and then freeze what it allocated.

    Meant for imports, during which the collector would run many times and free nothing.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
