"""Mixes several versions' injections into one sheet for labelling, and scores the labels."""

import json
import random
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from benchmarks import sandbox
from benchmarks.replay.host import TOOL_EVENTS
from benchmarks.sandbox import BenchmarkError, Record

ANY_TOOL_EVENT = "tools"

_SHOWN = ("prompt", "previous_reply", "said", "call", "error", "next", "reply")
_QUOTED = re.compile(r'"(?:[^"\\\n]|\\.)*"')


def make_sheet(
    files: Sequence[Path], sample: int, event: str, seed: int
) -> tuple[list[Record], list[Record]]:
    """The sheet, with at most `sample` injections from each file, and its key."""
    draw, drawn = random.Random(seed), []
    events = TOOL_EVENTS if event == ANY_TOOL_EVENT else (event,)
    for file in files:
        records = [each for each in sandbox.read_records(file) if each["event"] in events]
        drawn += [(file, each) for each in draw.sample(records, min(sample, len(records)))]
    draw.shuffle(drawn)
    sheet, key = [], []
    for number, (file, record) in enumerate(drawn, 1):
        shown = {name: record[name] for name in _SHOWN if name in record}
        sheet.append({"id": number, **shown, "texts": quoted_texts(record["injected"])})
        origin = {name: record[name] for name in ("repository", "session", "row")}
        key.append({"id": number, "version": str(file), **origin})
    return sheet, key


def quoted_texts(injected: str) -> list[str]:
    """Extract the JSON strings of an injection. The text around them reveals the version."""
    texts = []
    for quoted in _QUOTED.findall(injected):
        with suppress(ValueError):
            quoted = json.loads(quoted)
        texts.append(quoted)
    return texts or [injected]


def useful_by_version(labels: Sequence[Record], key: Sequence[Record]) -> Record:
    """Return each version's useful and total counts. A label is `{"id": 1, "useful": true}`."""
    useful = {label.get("id"): label.get("useful") for label in labels}
    if missing := [each["id"] for each in key if not isinstance(useful.get(each["id"]), bool)]:
        raise BenchmarkError(f'These ids need "useful": true or false: {missing}')
    shares = {version: [0, 0] for version in sorted({each["version"] for each in key})}
    for each in key:
        shares[each["version"]][0] += useful[each["id"]]
        shares[each["version"]][1] += 1
    return shares
