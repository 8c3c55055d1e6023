"""Recall triggers: the events that start automatic recall, and what each of them recalls.

To add one, add its entry to TRIGGERS. A host fires it with an `AgentAction` that names the entry.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from afterword.recall import sections
from afterword.recall.render import render_hits
from afterword.recall.sections import RecallRequest, Thresholds
from afterword.records import Context, Hit

Section = Callable[[RecallRequest], list[Hit]]


def _count_heading(context: Context, subjects: Sequence[str]) -> str:
    return f"{len(context.hits)} found" if context.hits else context.status


def _start_heading(context: Context, subjects: Sequence[str]) -> str:
    has_brief = "brief" in context.sections.values()
    return "where this project was left" if has_brief else _count_heading(context, subjects)


def _files_heading(context: Context, paths: Sequence[str]) -> str:
    return f"{len(context.hits)} about {'this file' if len(set(paths)) == 1 else 'these files'}"


def _about(subject: str) -> Callable[[Context, Sequence[str]], str]:
    return lambda context, _: f"{len(context.hits)} about {subject}"


class RecallTrigger(NamedTuple):
    """What is recalled at an event. The event has subjects, such as a prompt or some paths."""

    sections: Mapping[str, Section]
    """Keyed by their name in the audit, in order of budget priority."""
    query: Callable[[Sequence[str]], str] | None = None
    """Builds the text to search for from the subjects, if a section searches."""
    heading: Callable[[Context, Sequence[str]], str] = _count_heading
    """Builds the notice's summary from the result and the subjects."""
    derives_excerpts: bool = False
    """Whether it is worth waiting for the excerpts of stale sessions."""
    expands_task: bool = False
    """Whether its query adds to that of the agent's task, rather than standing alone."""
    thresholds: Thresholds = Thresholds()


TRIGGERS: Mapping[str, RecallTrigger] = {
    # A session begins, or was compacted.
    "start": RecallTrigger(
        {
            "standing": sections.pins_and_rules,
            "brief": sections.brief,
            "instruction": sections.instructions,
            "fix": sections.recurring_fixes,
        },
        heading=_start_heading,
        derives_excerpts=True,
    ),
    # The person asks for the brief.
    "brief": RecallTrigger({"brief": sections.brief, "instruction": sections.instructions}),
    # The person's message, or a goal's objective. A rule may have been added since the start.
    "prompt": RecallTrigger(
        {"match": sections.query_matches, "standing": sections.pins_and_rules},
        query="\n".join,
        thresholds=Thresholds(heeds_request=True),
    ),
    # A subagent starts.
    "subagent": RecallTrigger(
        {
            "standing": sections.pins_and_rules,
            "instruction": sections.instructions,
            "fix": sections.recurring_fixes,
        }
    ),
    # A subagent is given its task.
    "task": RecallTrigger({"match": sections.query_matches}, query="\n".join),
    # What the agent said and searched for in its first call of a turn.
    "first call": RecallTrigger(
        {"match": sections.query_matches},
        query="\n".join,
        expands_task=True,
        thresholds=Thresholds(memory=2.5, excerpt=1.0, excerpt_hits=1),
    ),
    # A shell command is about to run.
    "command": RecallTrigger(
        {"warning": sections.command_warnings, "fix": sections.better_forms},
        heading=_about("this command"),
    ),
    # The error lines of a command that failed.
    "failure": RecallTrigger(
        {"fix": sections.fixes, "match": sections.query_matches},
        query="\n".join,
        heading=_about("this error"),
        thresholds=Thresholds(memory=1.0, excerpt_hits=0, is_needed=True),
    ),
    # The agent reads or edits a file for the first time.
    "files": RecallTrigger(
        {"file": sections.anchored_to_files, "change": sections.changes_to_files},
        heading=_files_heading,
        thresholds=Thresholds(excerpt=1.0, excerpt_hits=1),
    ),
}


def recall_at(trigger: str, request: RecallRequest) -> Context:
    """Run the trigger's sections and render their hits, pins and rules first."""
    origins: dict[str, str] = {}
    request.thresholds = TRIGGERS[trigger].thresholds
    for name, section in TRIGGERS[trigger].sections.items():
        hits = section(request)
        request.add(hits)
        origins |= {hit.id: name for hit in hits}
    hits = sorted(request.hits, key=lambda hit: origins[hit.id] != "standing")
    return Context(
        "found" if hits else "no match",
        "\n".join(filter(None, [render_hits(hits), request.warning])),
        tuple(hits),
        request.warning,
        request.retrieved,
        tuple(request.tencentdb.faults) if request.tencentdb else (),
        origins,
    )
