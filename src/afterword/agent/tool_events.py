"""Decides which recall triggers an agent's tool calls and their results fire."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from afterword.agent.inputs import AgentAction, CommandResult, Inputs, ToolCall
from afterword.agent.session_state import SessionState

MAX_SUBJECT_CHARACTERS = 2000
_MAX_SUBJECTS = 20
_MAX_REMEMBERED = 5000


def actions_of(inputs: Inputs, state: SessionState, cwd: Path) -> list[AgentAction]:
    """Return the triggers to fire, and record in `state` those that fire only once."""
    actions: list[AgentAction] = []
    for each in inputs:
        if isinstance(each, AgentAction):
            actions.append(each)
        elif isinstance(each, ToolCall):
            actions += _before(each, state, cwd)
        elif isinstance(each, CommandResult):
            actions += _after(each, state)
    return actions


def command_text(command: str) -> str:
    """Return the part of a shell command that is searched for: none of the text that it writes."""
    from afterword.text.shell_commands import without_heredocs, without_inline_text

    return without_inline_text(without_heredocs(command[: 8 * MAX_SUBJECT_CHARACTERS]))[
        :MAX_SUBJECT_CHARACTERS
    ]


def _before(call: ToolCall, state: SessionState, cwd: Path) -> Iterator[AgentAction]:
    subjects = [x[:MAX_SUBJECT_CHARACTERS] for x in call.subjects[:_MAX_SUBJECTS]]
    if call.kind == "command":
        subjects = [command_text(x) for x in call.subjects[:_MAX_SUBJECTS]]
        for each in filter(_does_work, subjects):
            if _is_first("command", each, state):
                yield AgentAction("command", each)
    if not state.turn.has_called:
        state.turn.has_called = True
        if move := "\n".join(filter(None, [call.said[-MAX_SUBJECT_CHARACTERS:], *subjects])):
            # The names of the folders above the project say nothing about the task.
            yield AgentAction("first call", move.replace(f"{cwd}{os.sep}", ""))
    if call.kind == "file":
        yield from (AgentAction("files", x) for x in subjects if _is_first("files", x, state))


def _after(result: CommandResult, state: SessionState) -> Iterator[AgentAction]:
    from afterword.text.exit_status import failure_lines

    errors = "\n".join(
        failure_lines(command_text(result.command), result.output, result.has_failed)
    )
    # Times and counts differ from one run to the next.
    if errors and _is_first("failure", re.sub(r"\d+", "", errors), state):
        yield AgentAction("failure", errors[:MAX_SUBJECT_CHARACTERS])


def _does_work(command: str) -> bool:
    """Whether it does more than look. Most commands do not, and they need no search."""
    from afterword.text.command_words import is_read_only, simple_commands

    return not all(map(is_read_only, simple_commands(command)))


def _is_first(trigger: str, subject: str, state: SessionState) -> bool:
    key = hash((trigger, subject))
    if key in state.fired or len(state.fired) >= _MAX_REMEMBERED:
        return False
    state.fired.add(key)
    return True
