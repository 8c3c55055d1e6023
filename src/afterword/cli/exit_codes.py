"""Turns a command's error into a message and an exit code."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from afterword.cli import output
from afterword.errors import AfterwordError


@contextmanager
def exit_on_error(*, as_json: bool) -> Iterator[None]:
    """Exit with 1 if the block fails. With `as_json`, the error goes to stdout as JSON too."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        # For example after `| head`. Python would raise again when it flushes stdout at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except AfterwordError as error:
        if as_json:
            output.print_json({"error": str(error), "type": type(error).__name__})
        output.warn(f"afterword: {output.for_reader(str(error))}")
        sys.exit(1)
