"""How `setup` asks: each question lists some steps, and one answer takes all, none or a few."""

import re
import textwrap
from collections.abc import Callable, Sequence
from typing import NamedTuple

import typer

from afterword.cli.output import warn

_WIDTH = 96


class Step(NamedTuple):
    """Something that `setup` can do."""

    label: str
    run: Callable[[], object]
    later: str
    """How to do it afterwards."""
    is_chosen: bool = False
    """Whether a flag has chosen it, or `--yes` would."""
    on_refusal: Callable[[], object] | None = None


class Question(NamedTuple):
    """Some steps, and the words around them."""

    title: str
    steps: Sequence[Step]
    note: str = ""
    is_asked: bool = True
    """If not, only flags choose its steps."""


def ask_which(question: Question, number: int, total: int) -> list[Step]:
    """Ask at the terminal, and return the steps that were chosen."""
    steps = question.steps
    warn(f"\n({number}/{total}) {question.title}")
    for position, step in enumerate(steps, 1):
        warn(_wrapped(step.label, f"  {position}. " if steps[1:] else "  "))
    if question.note:
        warn(_wrapped(question.note, "  "))
    hint = "Y/n, or the numbers that you want" if steps[1:] else "Y/n"
    while True:
        typed = typer.prompt(f"Yes is recommended [{hint}]", "", show_default=False, err=True)
        words = re.findall(r"[^\s,，、]+", typed.lower())
        if words in ([], ["y"], ["yes"]):
            return list(steps)
        if words in (["n"], ["no"]):
            return []
        if {*words} <= {str(position) for position in range(1, len(steps) + 1)}:
            return [step for position, step in enumerate(steps, 1) if str(position) in words]
        warn("Answer y or n" + ", or give numbers such as: 1 2" * bool(steps[1:]))


def _wrapped(text: str, first: str) -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_long_words=False,
        break_on_hyphens=False,
    )
