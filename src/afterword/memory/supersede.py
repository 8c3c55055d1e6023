"""What a memory keeps when its text is replaced, and takes over from one that it replaces."""

from collections.abc import Iterable
from dataclasses import replace

from afterword.records import Kind, Memory
from afterword.text.display import title_for
from afterword.text.similarity import term_set
from afterword.text.tokenize import salience


def inheriting(heir: Memory, replaced: Iterable[Memory | None]) -> Memory:
    """`heir` as a rule or pinned if one of them is, and with their tags and triggers.

    A personal memory takes nothing from a project's, since that would reach every project.
    """
    for old in filter(None, replaced):
        if heir.project or not old.project:
            heir = replace(
                heir,
                kind=Kind.RULE if old.kind is Kind.RULE else heir.kind,
                pinned=heir.pinned or old.pinned,
                tags=tuple(dict.fromkeys(heir.tags + old.tags)),
                triggers=tuple(dict.fromkeys(heir.triggers + old.triggers)),
                overrides=tuple(dict.fromkeys(heir.overrides + old.overrides)),
            )
    return heir


def overriding(heir: Memory, replaced: Iterable[Memory]) -> Memory:
    """A project's memory retires no personal one. It takes its place in that project alone."""
    personal = [old.id for old in replaced if heir.project and old.project is None]
    return replace(
        heir,
        overrides=tuple(dict.fromkeys((*heir.overrides, *personal))),
        supersedes=None if heir.supersedes in personal else heir.supersedes,
        merges=tuple(each for each in heir.merges if each not in personal),
    )


def consequences(heir: Memory, replaced: Iterable[Memory]) -> list[str]:
    """What the person must be told before or after `heir` takes their place."""
    replaced = list(replaced)
    after, found = inheriting(heir, replaced), []
    if after.kind is not heir.kind:
        found.append("It becomes a rule, like the one that it replaces.")
    if after.pinned != heir.pinned:
        found.append("It becomes pinned, like the one that it replaces.")
    if any(_steers(old) for old in replaced) and not _steers(after):
        found.append("It is personal, so it does not take over this project’s rule or pin.")
    if heir.project and any(old.project is None for old in replaced):
        found.append("The personal memory stays in force in other projects.")
    return found


def title_after(memory: Memory, text: str) -> str:
    """Its title for a new text. A given title stays unless the edit may have outdated it."""
    if text == memory.text:
        return memory.title
    if memory.title == title_for(memory.text) or _is_outdated(memory.title, memory.text, text):
        return title_for(text)
    return memory.title


def _is_outdated(title: str, old: str, new: str) -> bool:
    from afterword.text.statements.claims import claim_of  # Slow to import, and rarely needed.
    from afterword.text.statements.contradictions import contradiction

    before, after, heading = map(claim_of, (old, new, title))
    removed, own = term_set(old) - term_set(new), term_set(title) - term_set(new)
    return (
        any(salience(term) >= 0.5 for term in own & removed)
        or bool(before.numbers - after.numbers and heading.numbers - after.numbers)
        or bool(heading.terms & (before.denied ^ after.denied))
        or contradiction(title, new) is not None
    )


def _steers(memory: Memory) -> bool:
    return memory.pinned or memory.kind is Kind.RULE
