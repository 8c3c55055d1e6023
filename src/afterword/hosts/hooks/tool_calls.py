"""Maps the events about a tool call to the turn policy's inputs."""

from dataclasses import replace
from pathlib import Path

from afterword.agent.inputs import CommandResult, FinishedWork, ToolCall
from afterword.host_specs.fields import Fields, flag, table, text
from afterword.host_specs.hook_adapter import HookAdapter
from afterword.locations import Locations
from afterword.text.escaping import replace_invalid_characters

_MAX_ARGUMENT_CHARACTERS = 256 * 1024
_MAX_TASK_CHARACTERS = 20_000


def calls_of(adapter: HookAdapter, fields: Fields) -> list[ToolCall]:
    """Return the call, followed by one for the files that a shell command reads or patches."""
    from afterword.text.shell_commands import patched_paths, read_paths

    kind, subject = _subject(adapter, fields)
    if kind == "command":
        paths = (*patched_paths(subject), *read_paths(subject))
        return [ToolCall("command", (subject,)), *[ToolCall("file", paths)] * bool(paths)]
    if kind == "patch":
        return [ToolCall("file", tuple(patched_paths(subject)))]
    if kind == "file":
        return [ToolCall("file", (subject,))]
    return [ToolCall("search", (subject,)) if kind else ToolCall("other")]


def denial_of(adapter: HookAdapter, fields: Fields, cwd: Path, locations: Locations) -> str | None:
    """Return the guard's denial of the call, or None if it may run."""
    from afterword.agent.guard.calls import denial_of_parts
    from afterword.agent.guard.paths import own_paths

    kind, subject = _subject(adapter, fields)
    searched = []
    if argument := adapter.searched_arguments.get(text(fields, "tool_name")):
        given = table(fields, "tool_input").get(argument) or text(fields, f"tool_input.{argument}")
        listed = given if isinstance(given, list) else [given]
        searched = [replace_invalid_characters(x or ".") for x in listed if isinstance(x, str)]
    return denial_of_parts(
        cwd,
        own_paths(locations),
        command=subject if kind == "command" else "",
        files=calls_of(adapter, fields)[0].subjects if kind in ("file", "patch") else (),
        searched=searched,
    )


def task_of(adapter: HookAdapter, fields: Fields) -> tuple[str, str] | None:
    """If the call starts a subagent, return the type that it asks for, or "", and its task."""
    kind, task = _subject(adapter, fields)
    if kind != "task":
        return None
    return text(fields, f"tool_input.{adapter.agent_type_argument}"), task[:_MAX_TASK_CHARACTERS]


def scheduled_prompt(adapter: HookAdapter, fields: Fields) -> str:
    """Return the prompt that the call has the host send later, or ""."""
    kind, argument = adapter.tools.get(text(fields, "tool_name"), ("", ""))
    return text(fields, f"tool_input.{argument}") if kind == "schedule" else ""


def result_of(adapter: HookAdapter, event: str, fields: Fields) -> CommandResult | None:
    """Return how a shell command ended. None for another tool, or if the person interrupted it."""
    kind, command = _subject(adapter, fields)
    if kind != "command" or flag(fields, "is_interrupt"):
        return None
    paths, has_failed = adapter.result_events.get(event, ((), None))
    output = "\n".join(filter(None, (text(fields, path) for path in paths)))
    return CommandResult(command, replace_invalid_characters(output), has_failed)


def work_of(adapter: HookAdapter, event: str, fields: Fields) -> FinishedWork | None:
    """Return a command or an edit for capture. None for another tool."""
    kind, subject = _subject(adapter, fields)
    if kind != "command" and not (kind and flag(fields, "is_edit")):
        return None
    paths, has_failed = adapter.result_events[event]
    work = FinishedWork("command" if kind == "command" else "edit", subject, text(fields, paths[0]))
    if flag(fields, "is_interrupt"):
        return replace(work, outcome="refused")
    is_running = kind == "command" and not flag(fields, "has_ended")
    return work if is_running else replace(work, outcome="failed" if has_failed else "ok")


def _subject(adapter: HookAdapter, fields: Fields) -> tuple[str, str]:
    """Return the tool's kind and the argument that is its subject. Both are "" if there is none."""
    kind, argument = adapter.tools.get(text(fields, "tool_name"), ("", ""))
    subject = text(fields, f"tool_input.{argument}")[:_MAX_ARGUMENT_CHARACTERS]
    return (kind, replace_invalid_characters(subject)) if kind and subject else ("", "")
