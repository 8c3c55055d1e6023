"""Turns traces and labels into examples for each regression."""

from collections.abc import Iterable, Iterator

import numpy as np

from afterword.recall.excerpts import priors
from afterword.recall.excerpts.relevance import ExcerptMatch
from afterword.records import Excerpt, ExcerptKind
from benchmarks.fit_excerpts import labels
from benchmarks.fit_excerpts.regression import Example
from benchmarks.fit_excerpts.trace import Probe, Trace

# A story labels only what a turn needs, so another lasting fact is not certain to be irrelevant.
_NEEDED_WEIGHT = 2.5
_UNNEEDED_WEIGHT = 0.3
_REAL_PAIR_WEIGHT = 0.05
_FOLDS_OF_REAL = 7


def needs_of(probe: Probe) -> set[str]:
    at_tools = (name for tool in probe.turn["tools"] for name in tool.get("need") or ())
    return {*(probe.turn["need"] or ()), *at_tools}


def group_of(trace: Trace, session: str | None) -> str:
    """Return the cross-validation group: a story, or a hash bucket of real sessions."""
    if story := trace.timeline.story:
        return story.folder.name
    return f"real {sum((session or '').encode()) % _FOLDS_OF_REAL}"


def lasting(traces: Iterable[Trace]) -> Iterator[Example]:
    """Yield examples for the prior model. In a story, a positive contains one of its facts."""
    for trace in traces:
        story = trace.timeline.story
        for excerpt, vector in () if trace.timeline.is_crowded else trace.excerpts:
            if story:
                label = bool(story.facts_in(excerpt.text))
            else:
                label = labels.read("lasting").get(labels.excerpt_key(excerpt))
            is_probed = excerpt.session in trace.timeline.start_needs
            if label is not None and not is_probed and excerpt.kind is not ExcerptKind.INSTRUCTION:
                yield prior_example(excerpt, vector, group_of(trace, excerpt.session), label)


def prior_example(
    excerpt: Excerpt, vector: bytes | None, group: str, label: bool = False
) -> Example:
    values = np.frombuffer(vector, "<f4") if vector else None
    return Example(priors.features(excerpt), label, 1.0, group, values)


def relevance(traces: Iterable[Trace]) -> Iterator[Example]:
    probes = ((trace, probe) for trace in traces for probe in trace.probes)
    examples = (_relevance(trace, probe, each) for trace, probe in probes for each in probe.matches)
    return filter(None, examples)


def _relevance(trace: Trace, probe: Probe, match: ExcerptMatch) -> Example | None:
    story, group = trace.timeline.story, group_of(trace, probe.prompt.session)
    if story is None:
        label = labels.read("useful").get(labels.pair_key(probe.prompt, match.excerpt))
        # The likely ones were labelled, so the rest are nearly all negatives.
        weight = 0.1 if label is None else 1.0
        return Example(match.inputs, bool(label), weight, group)
    facts, needs = story.facts_in(match.excerpt.text), needs_of(probe)
    if any(story.facts[name].get("replaced_by") in needs for name in facts - needs):
        return None
    if facts & needs:
        # Where a story is one decision, its discussion is what should come.
        is_round = "age" in match.features and story.folder.parent.name == "decisions"
        return None if is_round else Example(match.inputs, True, _NEEDED_WEIGHT, group)
    return Example(match.inputs, False, _UNNEEDED_WEIGHT if needs else 1.0, group)


def reversals(traces: Iterable[Trace]) -> Iterator[Example]:
    """Yield examples for the reversal model.

    In a story they start only from excerpts that contain a fact, since others are seldom recalled.
    Real sessions are not labelled for this. Reversals are rare there, so all count as negatives.
    """
    for trace in traces:
        story = trace.timeline.story
        for earlier, later in trace.pairs:
            group = group_of(trace, earlier.session)
            if later.is_certain:
                continue
            if story is None:
                yield Example(later.inputs, False, _REAL_PAIR_WEIGHT, group)
            elif facts := story.facts_in(earlier.text):
                replacements = (
                    {story.facts[name].get("replaced_by") for name in facts} - facts - {None}
                )
                is_reversal = bool(replacements & story.facts_in(later.excerpt.text))
                yield Example(later.inputs, is_reversal, 1.0, group)
