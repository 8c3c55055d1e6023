"""What a memory keeps when its text is replaced, and inherits from a memory that it replaces."""

from collections.abc import Iterable
from dataclasses import replace

from afterword.records import Kind, Memory
from afterword.text.similarity import term_set
from afterword.text.titles import title_for
from afterword.text.tokenize import salience


def inherit(successor: Memory, replaced: Iterable[Memory | None]) -> Memory:
    """Return `successor` with the rule kind, pin, tags, triggers and overrides of `replaced`.

    A personal memory inherits nothing from a project's, since that would affect every project.
    """
    for old in filter(None, replaced):
        if successor.project or not old.project:
            successor = replace(
                successor,
                kind=Kind.RULE if old.kind is Kind.RULE else successor.kind,
                pinned=successor.pinned or old.pinned,
                tags=tuple(dict.fromkeys(successor.tags + old.tags)),
                triggers=tuple(dict.fromkeys(successor.triggers + old.triggers)),
                overrides=tuple(dict.fromkeys(successor.overrides + old.overrides)),
            )
    return successor


def apply_overrides(successor: Memory, replaced: Iterable[Memory]) -> Memory:
    """Turn a project memory's replacement of personal ones into overrides in that project only."""
    personal = [old.id for old in replaced if successor.project and old.project is None]
    return replace(
        successor,
        overrides=tuple(dict.fromkeys((*successor.overrides, *personal))),
        supersedes=None if successor.supersedes in personal else successor.supersedes,
        merges=tuple(each for each in successor.merges if each not in personal),
    )


def describe_side_effects(successor: Memory, replaced: Iterable[Memory]) -> list[str]:
    """Describe, for the person, the side effects of `successor` replacing those memories."""
    replaced = list(replaced)
    after, found = inherit(successor, replaced), []
    if after.kind is not successor.kind:
        found.append("It becomes a rule, like the one that it replaces.")
    if after.pinned != successor.pinned:
        found.append("It becomes pinned, like the one that it replaces.")
    if any(_is_pin_or_rule(old) for old in replaced) and not _is_pin_or_rule(after):
        found.append("It is personal, so it does not take over this project’s rule or pin.")
    if successor.project and any(old.project is None for old in replaced):
        found.append("The personal memory stays in force in other projects.")
    return found


def title_after_edit(memory: Memory, text: str) -> str:
    """Return the title for a new text. A custom title stays unless it may be outdated."""
    if text == memory.text:
        return memory.title
    if memory.title == title_for(memory.text) or _is_title_outdated(
        memory.title, memory.text, text
    ):
        return title_for(text)
    return memory.title


def _is_title_outdated(title: str, old: str, new: str) -> bool:
    from afterword.text.statements.claims import parse_claim  # Slow to import, and rarely needed.
    from afterword.text.statements.contradictions import contradiction

    before, after, heading = map(parse_claim, (old, new, title))
    removed, own = term_set(old) - term_set(new), term_set(title) - term_set(new)
    return (
        any(salience(term) >= 0.5 for term in own & removed)
        or bool(before.numbers - after.numbers and heading.numbers - after.numbers)
        or bool(heading.terms & (before.denied ^ after.denied))
        or contradiction(title, new) is not None
    )


def _is_pin_or_rule(memory: Memory) -> bool:
    return memory.pinned or memory.kind is Kind.RULE
