"""The tools that `tools = "all"` adds."""

from collections.abc import Callable
from datetime import timedelta

from afterword.agent import answers
from afterword.agent.asset_tool import CHECK_ASSETS
from afterword.agent.tool import Answer, Question, Tool, one_of, text
from afterword.agent.upkeep_tools import UPKEEP_TOOLS
from afterword.agent.vault_tools import VAULT_TOOLS
from afterword.errors import InvalidInput
from afterword.library import Library
from afterword.reader import MAX_GRAPH_DEPTH
from afterword.recall.render import hit_line
from afterword.records import Kind, Lifecycle, Track, now
from afterword.text.display import counted

HARVEST_SECONDS = 8.0
SITUATIONAL_DAYS = 30


def _harvest(library: Library) -> str:
    library.workspace.require_project()
    report = library.history.harvest(seconds=HARVEST_SECONDS)
    found = [
        counted(report.messages, "new message"),
        counted(report.candidates, "review candidate"),
        counted(report.gaps, "gap"),
    ]
    rest = " More files are waiting: call again." * bool(report.remaining)
    older = " Older logs are read once the person runs `afterword harvest`."
    return f"Harvested {', '.join(found)}.{rest}{older * bool(library.history.unread_logs())}"


def _suggest(
    library: Library,
    text: str,
    track: str = Track.MEMORY,
    lifecycle: str = Lifecycle.STABLE,
    title: str | None = None,
    kind: str | None = None,
    expires: str | None = None,
) -> str:
    if expires and lifecycle == Lifecycle.RULE:
        raise InvalidInput("Invalid call: a rule does not expire. Use the lifecycle situational.")
    is_situational = lifecycle == Lifecycle.SITUATIONAL
    outcome = library.suggest(
        text,
        skill=track == Track.SKILL,
        personal=track == Track.USER,
        title=title,
        kind=Kind.RULE if lifecycle == Lifecycle.RULE else kind,
        expires=expires or (now() + timedelta(days=SITUATIONAL_DAYS) if is_situational else None),
    )
    return answers.outcome_text(library, outcome, asks=False)


def _graph(library: Library, entity: str | None = None, depth: int = 1) -> str:
    return answers.graph_text(library.graph(entity, int(depth)))


def _confirm(person: Library, id: str) -> str:
    (hit,) = person.describe([person.approve(id)])
    return Answer(f"The person approved it: {hit.short_id}.", status="approved", id=hit.id)


def _reject(person: Library, id: str) -> str:
    (hit,) = person.describe([person.reject(id)])
    return Answer(f"The person rejected {hit.short_id}.", status="rejected", id=hit.id)


def _question(verb: str) -> Callable[..., Question]:
    def ask(person: Library, id: str) -> Question:
        waiting = person.awaiting_verdict(id)
        (hit,), shown = person.describe([waiting]), person.shown_with(waiting)
        reason = f"{verb} this memory?\n{hit_line(hit)}\n{person.effect_of(waiting)}"
        return Question(reason, " ".join([verb, *shown.values()]), shown=shown)

    return ask


CONFIRM = Tool(
    "memory_confirm",
    "Ask the person, through the host's prompt, to approve a pending proposal.",
    {"id": text()},
    ("id",),
    _confirm,
    writes=True,
    alters=True,
    question=_question("Approve"),
)

EXTRA_TOOLS = (
    Tool(
        "memory_graph",
        "Show what a path, identifier, service or tag is connected with, or the main entities.",
        {"entity": text(), "depth": {"type": "integer", "minimum": 1, "maximum": MAX_GRAPH_DEPTH}},
        (),
        _graph,
    ),
    Tool(
        "memory_harvest", "Catch up on this project's past sessions.", {}, (), _harvest, writes=True
    ),
    Tool(
        "memory_suggest",
        "Queue a memory, a fact about the person (track user) or a skill for the person's review.",
        {
            "text": text(),
            "title": text(),
            "kind": one_of(Kind),
            "track": one_of(Track),
            "lifecycle": one_of(Lifecycle),
            "expires": text("YYYY-MM-DD"),
        },
        ("text",),
        _suggest,
        writes=True,
    ),
    *UPKEEP_TOOLS,
    CHECK_ASSETS,
    CONFIRM,
    Tool(
        "memory_reject",
        "Ask the person, through the host's prompt, to reject a pending proposal.",
        {"id": text()},
        ("id",),
        _reject,
        writes=True,
        alters=True,
        question=_question("Reject"),
    ),
    *VAULT_TOOLS,
)
