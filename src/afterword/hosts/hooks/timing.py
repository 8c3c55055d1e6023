"""Which events must never be missed, and how long a host waits for each event."""

STANDBY_EVENTS = ("SessionStart", "UserPromptSubmit", "Stop")
"""The events that a command handles when no server does. Any other costs only its injection."""
STORING_EVENTS = (*STANDBY_EVENTS, "PreCompact", "Reply", "SessionEnd")
"""The events that change what is stored, and so are handled however late they are."""

_MIN_START_OR_STOP_SECONDS = 10.0
_SHARE_AT_A_CALL = 1 / 3


def seconds_for(event: str, recall_timeout: float) -> float:
    if event in ("SessionStart", "Reply", "Stop"):
        return max(recall_timeout, _MIN_START_OR_STOP_SECONDS)
    is_request = event in ("UserPromptSubmit", "SubagentStart")
    return recall_timeout if is_request else recall_timeout * _SHARE_AT_A_CALL
