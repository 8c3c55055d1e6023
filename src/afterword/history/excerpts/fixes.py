"""Derives fix excerpts: a shell command that failed, and the variant or step that made it work."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from afterword.history.excerpts.rounds import Round, excerpt_of
from afterword.records import Action, Excerpt, ExcerptKind, Message, Part, Role
from afterword.text.command_words import working_words
from afterword.text.passages import abridge

_MAX_ACTIONS_BETWEEN = 8
_MAX_STEPS = 2
_COMMAND_TOKENS = 50
_ERROR_TOKENS = 45
_MAX_DROPPED_WORDS = 2
_MAX_WRAPPER_WORDS = 6
_TASK = r"test|build|lint|migrat|install|deploy|bench|format|flash|gen|check|serve|dev"
_TARGET = r"^[^-=]*(?:[^.=]/|\.\w{1,4}$)[^=]*$"
# These skip the check that failed, or run only a part of it.
_SKIPS_CHECK = r"--no-verify|-DskipTests|--skip-?tests?|-run|-k|--grep|--testNamePattern|--deselect"
_EDITS_IN_PLACE = r"\b(?:python3?|node|perl) +(?:-[ce]|-? *<<)|\bsed -i|\bgit (?:stash|apply)\b"
_SETTINGS_FILE = r"""(?ix)
    (?:^|/)(?:\.[\w.-]+|Makefile|Dockerfile[\w.-]*|[\w.-]*config[\w.-]*|requirements[\w.-]*)$
    |\.(?:toml|ya?ml|ini|cfg|conf|env|properties|gradle|kts|lock)$|(?:^|/)(?:package\.json|pom\.xml)$"""


class _Step(NamedTuple):
    round: int
    message: Message
    action: Action
    words: tuple[str, ...]
    """A command's words, without its read-only parts. Empty for an edit."""


def derive_fixes(rounds: Sequence[Round]) -> Iterator[Excerpt]:
    """Yield the fixes in these rounds, each dated by the round in which the command worked."""
    steps = [
        _Step(
            number, message, action, working_words(action.text) if action.kind == "command" else ()
        )
        for number, each in enumerate(rounds)
        for message, action in each.actions
    ]
    steps = [step for step in steps if step.words or step.action.kind == "edit"]
    used: set[int] = set()
    for index, failed in enumerate(steps):
        if not (failed.words and failed.action.outcome == "failed" and failed.action.error):
            continue
        later = steps[index + 1 : index + 2 + _MAX_ACTIONS_BETWEEN]
        remedy = _find_remedy(failed, [step for step in later if step.round <= failed.round + 1])
        if remedy and id(remedy[-1]) not in used:
            used.add(id(remedy[-1]))
            parts = [
                Part(Role.FAILED, abridge(failed.action.text, _COMMAND_TOKENS)),
                Part(Role.ERROR, abridge(failed.action.error, _ERROR_TOKENS)),
                *map(_part, remedy),
            ]
            quoted = [step.message for step in (failed, *remedy)]
            yield excerpt_of(ExcerptKind.FIX, parts, quoted, rounds[remedy[-1].round].time)


def _find_remedy(failed: _Step, later: Sequence[_Step]) -> list[_Step]:
    """Return the steps that fixed the command. Empty if a code change or a mere retry did."""
    between: list[_Step] = []
    uncertain = 0
    for step in later:
        if step.action.outcome in ("ok", "unknown") and _changes_code(step.action):
            return []
        uncertain += step.action.outcome == "unknown" and step.words != failed.words
        if step.action.outcome != "ok":
            continue
        if step.words == failed.words:
            return between if len(between) + uncertain <= _MAX_STEPS else []
        if step.words and _is_variant(failed.words, step.words, is_next=step is later[0]):
            return [*between, step] if len(between) < _MAX_STEPS else [step]
        between.append(step)
    return []


def _changes_code(action: Action) -> bool:
    if action.kind == "edit":
        return not re.search(_SETTINGS_FILE, action.text)
    return re.search(_EDITS_IN_PLACE, action.text) is not None


def _is_variant(failed: Sequence[str], worked: Sequence[str], *, is_next: bool) -> bool:
    """Whether the working command does the same job another way, not less of it or another job."""
    added = [word for word in worked if word not in failed]
    removed = [word for word in failed if word not in worked]
    if any(re.fullmatch(_SKIPS_CHECK, word) for word in (worked if removed else added)):
        return False
    if _tasks(failed) and _tasks(worked) and not _tasks(failed) & _tasks(worked):
        return False
    if not added:
        return len(removed) <= _MAX_DROPPED_WORDS and len(removed) < len(worked)
    if all(any(re.search(_TARGET, word) for word in each) for each in (added, removed)):
        return False
    if len(removed) <= len(failed) / 2:
        return True
    # A script or a wrapper, tried at once in its place, shares only the name of the task.
    is_other_program = failed[0] != worked[0] and len(worked) <= _MAX_WRAPPER_WORDS
    return is_next and is_other_program and bool(_tasks(failed) & _tasks(worked))


def _tasks(words: Sequence[str]) -> set[str]:
    return set(re.findall(_TASK, " ".join(words).lower()))


def _part(step: _Step) -> Part:
    role = Role.EDITED if step.action.kind == "edit" else Role.WORKED
    return Part(role, abridge(step.action.text, _COMMAND_TOKENS))
