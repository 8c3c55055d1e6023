"""Decides which turns stay out of history: private ones, and those while capture was off."""

from collections.abc import Collection, Iterable, Sequence

from afterword.history.capture_off import marker_of, was_off
from afterword.history.logs import LoggedMessage
from afterword.text.prompt_directives import is_private


def makes_turn_private(message: LoggedMessage) -> bool:
    """Whether the person wrote `#private` in it, which excludes its whole turn."""
    return message.role == "user" and is_private(message.text)


def was_capture_off(
    messages: Iterable[LoggedMessage],
    markers: Collection[bytes],
    toggles: Sequence[int],
    plugin_since: float,
) -> bool:
    """Whether any of a turn's messages was written while its host was not capturing.

    After `plugin_since`, that includes a message that the Harness logged without our plugin.
    """
    return any(
        (markers and marker_of(message) in markers)
        or was_off(toggles, message.time)
        or (message.lacks_plugin and message.time.timestamp() > plugin_since)
        for message in messages
    )
