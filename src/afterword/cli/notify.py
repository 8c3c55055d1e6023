"""The `notify` command: sends messages to a Feishu or Lark chat."""

from typing import TYPE_CHECKING, Annotated

import typer

from afterword.cli.common import AsJson, open_library
from afterword.cli.output import print_json, print_table, say, warn
from afterword.cli.stdin import text_or_stdin

if TYPE_CHECKING:
    from afterword.api.notifier import Receipt

commands = typer.Typer()

_RETRY = "It is retried while a host runs, and by `afterword notify --flush`."


@commands.command()
def notify(
    text: Annotated[str | None, typer.Argument(help="The message, or - to read stdin.")] = None,
    digest: Annotated[bool, typer.Option("--digest", help="Send what waits for review.")] = False,
    flush: Annotated[bool, typer.Option("--flush", help="Retry the unsent messages.")] = False,
    listing: Annotated[bool, typer.Option("--list", help="Show the last week's outcomes.")] = False,
    resend: Annotated[
        str | None, typer.Option(metavar="ID", help="Send again one whose outcome is unknown.")
    ] = None,
    discard: Annotated[str | None, typer.Option(metavar="ID", help="Give up one.")] = None,
    as_json: AsJson = False,
) -> None:
    """Send a message or the review digest to the configured Feishu or Lark chat."""
    if sum([digest, flush, listing, *(x is not None for x in (text, resend, discard))]) != 1:
        raise typer.BadParameter(
            "Give one of TEXT, --digest, --flush, --list, --resend, --discard."
        )
    with open_library() as library:
        notifier = library.notify
        if listing:
            _print_all(notifier.receipts(), as_json)
        elif discard is not None:
            _print_all([notifier.discard(discard)], as_json)
        elif flush:
            _print_all(receipts := notifier.flush(), as_json)
            _fail_unless_sent(receipts)
        elif resend is not None:
            _report(notifier.resend(resend), as_json)
        elif text is not None:
            _report(notifier.send(text_or_stdin(text)), as_json)
        else:
            _report(notifier.send_digest(), as_json)


def _report(receipt: "Receipt | None", as_json: bool) -> None:
    if as_json:
        print_json(receipt or {"status": "empty"})
    elif receipt is None:
        say("Nothing is waiting for review, so nothing was sent.")
    elif receipt.status == "sent":
        say("Sent.")
    _fail_unless_sent([receipt] if receipt else [])


def _print_all(receipts: "list[Receipt]", as_json: bool) -> None:
    if as_json:
        print_json({"messages": receipts})
    elif receipts:
        rows = (
            [x.id, f"{x.time.astimezone():%m-%d %H:%M}", x.author, x.status, x.detail]
            for x in receipts
        )
        print_table(["Id", "Written", "By", "State", "Detail"], rows)
    else:
        say("Nothing is waiting in the outbox.")


def _fail_unless_sent(receipts: "list[Receipt]") -> None:
    if unsent := next((x for x in receipts if x.status != "sent"), None):
        state = {"waiting": "is not sent yet", "failed": "was not sent"}.get(unsent.status)
        parts = [f"Message {unsent.id} {state or 'has an unknown outcome'}.", unsent.detail]
        warn(" ".join(filter(None, [*parts, _RETRY if unsent.status == "waiting" else ""])))
        raise typer.Exit(1)
