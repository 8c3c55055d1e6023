"""The built-in topics: parents that are valid in every scope. They are constants, not memories."""

from dataclasses import dataclass

from afterword.records import Kind

_PREFIX = "topic:"


@dataclass(frozen=True)
class Topic:
    """A built-in parent for memories."""

    id: str
    title: str
    kinds: tuple[Kind, ...]
    """The kinds of memory that it fits best."""


TOPICS = {
    _PREFIX + name: Topic(_PREFIX + name, title, kinds)
    for name, title, kinds in (
        ("architecture", "Components, data and interfaces", (Kind.ARCHITECTURE,)),
        ("decisions", "Choices and their reasons", (Kind.DECISION,)),
        ("conventions", "Rules, style and preferences", (Kind.RULE, Kind.PREFERENCE)),
        ("environment", "Tools, services, people and other facts", (Kind.FACT,)),
        ("procedures", "How to build, test, release and operate", (Kind.PROCEDURE,)),
        ("failures", "What went wrong, and what to avoid", (Kind.FAILURE,)),
        ("status", "Progress and next steps", (Kind.PROGRESS, Kind.NEXT)),
    )
}


def find_topic(name: str) -> Topic | None:
    """Return the topic with this id or bare name. Neither can be a prefix of a record's id."""
    return TOPICS.get(_PREFIX + name.strip().strip("[]").lower().removeprefix(_PREFIX))


def topics_for(kind: Kind) -> list[Topic]:
    """Return every topic, those that fit `kind` first."""
    return sorted(TOPICS.values(), key=lambda topic: kind not in topic.kinds)
