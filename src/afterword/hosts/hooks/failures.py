"""Reports a hook's failure, and stores it for `status`, since an exit status never shows one."""

import re
from contextlib import suppress
from pathlib import Path

from afterword.agent.activity import in_second_person
from afterword.files import make_private_folder, write_private
from afterword.host_specs.fields import Fields, text
from afterword.host_specs.hook_adapter import HookAdapter, Output
from afterword.hosts.hooks.timing import STANDBY_EVENTS
from afterword.locations import Locations
from afterword.records import now
from afterword.text.escaping import escape_controls
from afterword.text.prompt_directives import parse_prompt
from afterword.text.titles import truncate

_UNAVAILABLE = "Memory: unavailable."
_UNCONFIRMED = "What you asked to remember may not be saved: check with `afterword list`."
_MAX_CAUSE_CHARACTERS = 500


def timeout_cause(seconds: float) -> str:
    return f"It took longer than {seconds:g} s. If this goes on, run `afterword doctor`."


def notice_of(cause: str) -> str:
    return f"{_UNAVAILABLE} {truncate(cause, _MAX_CAUSE_CHARACTERS)}"


def output(adapter: HookAdapter, event: str, cause: str, fields: Fields) -> Output:
    """Return the answer to a failed event. It is empty for tool calls, of which a turn has many."""
    notice = notice_of(cause)
    if event not in STANDBY_EVENTS:
        return {}
    line = escape_controls(in_second_person(notice))
    if event == "UserPromptSubmit" and parse_prompt(text(fields, "prompt")).fact:
        line = f"{line} {_UNCONFIRMED}"
    return adapter.failure_output(event, notice) | {"systemMessage": line}


def is_failure(answer: Output) -> bool:
    return str(answer.get("systemMessage")).rpartition("\n")[2].startswith(_UNAVAILABLE)


def record(locations: Locations, host: str, event: str, cause: str) -> None:
    """Store a failure, if it can be. `host` and `event` are known names, or empty."""
    label = " ".join(filter(None, [host, event])) or "hook"
    line = f"{label}, {now().astimezone():%Y-%m-%d %H:%M}: {cause}"
    with suppress(OSError):
        make_private_folder(locations.data_dir)
        make_private_folder(locations.hook_failures)
        write_private(_file(locations, host, event), line.encode(errors="replace"))


def record_unknown_event(locations: Locations, host: str, name: str) -> None:
    """Store that the host sent an event which is not handled. No later success clears that."""
    shown = name if re.fullmatch(r"[\w.-]{1,80}", name, re.ASCII) else "with an unusable name"
    cause = f"The event {shown} is unknown, and was ignored. Run `afterword install {host}`."
    record(locations, host, "event", cause)


def clear(locations: Locations, host: str, event: str) -> None:
    """Clear the failure of this event, and those whose event or host could not be identified."""
    if not locations.hook_failures.is_dir():
        return
    for key in ((host, event), (host, ""), ("", "")):
        with suppress(OSError):
            _file(locations, *key).unlink()


def clear_all(locations: Locations) -> None:
    for file in locations.hook_failures.glob("*.txt"):
        with suppress(OSError):
            file.unlink()


def _file(locations: Locations, host: str, event: str) -> Path:
    return locations.hook_failures / f"{host or 'unknown'}-{event or 'unknown'}.txt"
