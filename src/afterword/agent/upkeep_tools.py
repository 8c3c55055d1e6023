"""The tools for health and notifications."""

from afterword.agent.tool import Answer, Tool, text
from afterword.errors import InvalidInput
from afterword.library import Library
from afterword.upkeep.checks import Check

_OUTCOMES = {
    "sent": "Sent to the person's chat.",
    "waiting": "Not sent yet. It waits in the outbox and is retried, so do not send it again.",
    "failed": "Not sent.",
    "unknown": "Not sent again.",
}


def _health(library: Library) -> str:
    host = library.workspace.caller.host
    detail = f"This call from {host} reached the engine. Other hosts and hooks were left out."
    checks = [*library.doctor(quick=True), Check("hosts", "ok", detail)]
    faults = [check for check in checks if not check.is_healthy]
    lines = [f"{x.name}: {x.state}. {x.detail} {x.remedy or ''}".strip() for x in checks]
    summary = "Memory has a fault. Tell the person." if faults else "No fault was found."
    return Answer("\n".join([summary, *lines]), status=faults[0].state if faults else "ok")


def _notify(library: Library, message: str | None = None, digest: bool = False) -> str:
    if digest == (message is not None):
        raise InvalidInput("Invalid call: give either a message, or digest: true.")
    receipt = library.notify.send_digest() if message is None else library.notify.send(message)
    if receipt is None:
        return Answer("Nothing is waiting for review, so nothing was sent.", status="empty")
    said = f"{_OUTCOMES[receipt.status]} {receipt.detail}".strip()
    return Answer(said, status=receipt.status, id=receipt.id)


def _backup(library: Library) -> str:
    synced = library.sync.run()
    said = f"Synced. Changes sent: {synced.sent}, received: {synced.received}."
    said += f" Tell the person: {synced.warning}" if synced.warning else ""
    return Answer(
        said + " Conflicts wait for the person's review." * bool(synced.conflicts), status="synced"
    )


UPKEEP_TOOLS = (
    Tool("memory_health", "Check each layer of memory, and name remedies.", {}, (), _health),
    Tool(
        "memory_notify",
        "Send a short message, or the review digest, to the person's Feishu or Lark chat.",
        {"message": text(), "digest": {"type": "boolean"}},
        (),
        _notify,
        writes=True,
        reaches_out=True,
    ),
    Tool(
        "memory_backup",
        "Sync memory, encrypted, with the remote that the person set up. For Git: commit and push.",
        {},
        (),
        _backup,
        writes=True,
        reaches_out=True,
    ),
)
