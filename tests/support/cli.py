"""Runs the command in this process, which is much quicker than starting one."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest import mock

from afterword.cli import main


@dataclass(frozen=True)
class Result:
    """A command's exit code and output."""

    code: int
    out: str
    err: str


def run(*arguments, stdin=b"", tty=False):
    out, err, code = io.StringIO(), io.StringIO(), 0
    with (
        io.TextIOWrapper(io.BytesIO(stdin), encoding="utf-8") as given,
        mock.patch.object(sys, "stdin", given),
        mock.patch.object(given, "isatty", lambda: tty),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
    return Result(code, out.getvalue(), err.getvalue())


def run_json(*arguments, stdin=b"", code=0):
    result = run(*arguments, "--json", stdin=stdin)
    assert result.code == code, result
    return json.loads(result.out)
