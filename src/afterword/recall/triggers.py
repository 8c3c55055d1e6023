"""Recall triggers: the events that start automatic recall, and the sections of each."""

from collections.abc import Callable, Mapping
from typing import Literal

from afterword.recall import sections
from afterword.recall.render import render_hits
from afterword.recall.sections import RecallRequest
from afterword.records import Context, Hit

RecallTrigger = Literal["start", "brief", "prompt", "files"]
Section = Callable[[RecallRequest], list[Hit]]

TRIGGERS: Mapping[RecallTrigger, Mapping[str, Section]] = {
    # A session begins, or was compacted.
    "start": {
        "standing": sections.pins_and_rules,
        "brief": sections.brief,
        "instruction": sections.instructions,
    },
    # The person asks for the brief.
    "brief": {"brief": sections.brief, "instruction": sections.instructions},
    # The person's message, or a goal's objective. A rule may have been added since the start.
    "prompt": {"match": sections.query_matches, "standing": sections.pins_and_rules},
    # The agent has read or edited files.
    "files": {"file": sections.anchored_to_files},
}
"""Each trigger's sections, keyed by their name in the audit, in order of budget priority."""


def recall_at(trigger: RecallTrigger, request: RecallRequest) -> Context:
    """Run the trigger's sections and render their hits, pins and rules first."""
    origins: dict[str, str] = {}
    for name, section in TRIGGERS[trigger].items():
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
