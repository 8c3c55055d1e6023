"""The `afterword` command."""

import io
import os
import sys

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
    from afterword.cli import lookups, output

    try:
        if not lookups.run_if_plain(arguments):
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
