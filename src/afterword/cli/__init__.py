"""The `afterword` command."""

import gc
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from afterword.errors import AfterwordError


def main(arguments: list[str] | None = None) -> None:
    """Run a command, and turn errors into exit codes."""
    is_own_process = arguments is None
    arguments = sys.argv[1:] if arguments is None else arguments
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A legacy code page cannot hold most of what people store.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    if arguments[:1] == ["hook"] and not {"-h", "--help"} & {*arguments}:
        # Never through the parser, whose exit code 2 would block the person's prompt.
        from afterword.hosts.hooks import entry

        return (entry.main if is_own_process else entry.run)(arguments[1:])
    with _never_collected() if is_own_process else nullcontext():
        from afterword.cli import fast_path, output

    try:
        if not fast_path.run_if_plain(arguments):
            from afterword.cli.app import build

            build()(arguments, prog_name="afterword")
        sys.stdout.flush()
    except BrokenPipeError:
        # As after `| head`. Python would complain again when it flushes on the way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except AfterwordError as error:
        if "--json" in arguments:
            output.print_json({"error": str(error), "type": type(error).__name__})
        output.warn(f"afterword: {error}")
        sys.exit(1)


@contextmanager
def _never_collected() -> Iterator[None]:
    """For imports, in which the collector would search many times and find nothing to free."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
