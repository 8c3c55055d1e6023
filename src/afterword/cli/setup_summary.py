"""The end of `setup`: what was learned from the person's own sessions, and one thing to try."""

from collections.abc import Iterator, Sequence
from contextlib import closing

from afterword.api.connection import connect_beside
from afterword.api.knowledge import Category, Knowledge
from afterword.api.library import Library
from afterword.cli.output import say
from afterword.host_specs.registry import HOST_SPECS, either
from afterword.records import Hit, Role
from afterword.text.titles import truncate

_LABELS = {
    Category.INSTRUCTIONS: "You said",
    Category.DECISIONS: "Decided",
    Category.FIXES: "A fix",
    Category.PROGRESS: "Last work",
    Category.FACTS: "A fact",
}
_PER_CATEGORY = 2
_TRIED_PER_CATEGORY = 6
_MAX_PROJECTS = 5
_LINE_CHARACTERS = 150
_MAX_PROMPT_CHARACTERS = 160
_EXAMPLE = "remember: staging listens on port 8443"
_WHAT_YOU_CAN_DO = (
    "You need not curate any of it. `afterword ui` shows everything, and lets you keep, correct or "
    "remove a memory."
)


def show(library: Library, hosts: Sequence[str]) -> None:
    """Print the summary. `hosts` are those that were connected."""
    titles = either([HOST_SPECS[host].title for host in hosts])
    with closing(connect_beside(library, "cli")) as connection:
        listing = library.projects.listing()
        # `setup` is often run outside the project in which the person works.
        ordered = sorted(listing.projects, key=lambda each: each.id != listing.current)
        for project in [x for x in ordered if x.messages or x.memories][:_MAX_PROJECTS]:
            there = connection.library(project.id)
            if (known := there.knowledge(limit=_TRIED_PER_CATEGORY)).groups:
                say(f"\nSome of what Afterword now knows about {project.name}:", *_lines(known))
                prompt = next((x for x in _prompts(known) if _is_answered(there, *x)), None)
                place = f" in {project.folder}" * bool(project.folder)
                _suggest(titles, place, f"ask:\n\n  {prompt[0]}" if prompt else "")
                return
    if (personal := library.knowledge()).groups:
        say("\nSome of what Afterword now knows:", *_lines(personal))
    else:
        say("\nThere is nothing to learn from yet. Afterword learns as you work.")
    _suggest(titles, "", "")


def _suggest(titles: str, place: str, action: str) -> None:
    if titles:
        say(f"\nTry it: restart {titles}{place}, and {action or f'type:{_indented(_EXAMPLE)}'}\n")
    else:
        hosts = either([host for host, spec in HOST_SPECS.items() if spec.is_installable])
        say(f"\nNo coding agent is connected. Try `afterword install HOST`, with {hosts}.")
    say(_WHAT_YOU_CAN_DO)


def _indented(text: str) -> str:
    return f"\n\n  {text}"


def _lines(known: Knowledge) -> Iterator[str]:
    for group in known.groups:
        for item in group.items[: 1 if group.category is Category.PROGRESS else _PER_CATEGORY]:
            gist = truncate(" ".join(_gist(item.hit).split()), _LINE_CHARACTERS)
            yield f"  {_LABELS[group.category]:<10} {item.hit.date}  {gist}"


def _gist(hit: Hit) -> str:
    """Return the part of a hit that says most in one line."""
    parts = dict(reversed(hit.parts))
    if Role.WORKED in parts:
        return f"`{parts[Role.WORKED]}` worked where `{parts.get(Role.FAILED, '')}` failed"
    if hit.kind == "instruction":
        return parts.get(Role.PERSON, hit.text)
    return parts.get(Role.OPEN) or parts.get(Role.ASSISTANT) or hit.text


def _prompts(known: Knowledge) -> Iterator[tuple[str, Hit]]:
    """Yield prompts that might recall an item. Instructions need none, since they always come."""
    for group in known.groups:
        for item in group.items if group.category is not Category.INSTRUCTIONS else ():
            parts = dict(reversed(item.hit.parts))
            if error := parts.get(Role.ERROR):
                yield f"How did we fix this? {error.splitlines()[0]}", item.hit
            elif (asked := parts.get(Role.PERSON, "")).endswith(("?", "？")):
                yield asked, item.hit
            elif not parts:
                yield f"What do we know about this: {item.hit.title}", item.hit


def _is_answered(library: Library, prompt: str, hit: Hit) -> bool:
    is_short = len(prompt) <= _MAX_PROMPT_CHARACTERS and "\n" not in prompt
    return is_short and any(each.id == hit.id for each in library.context(prompt).hits)
