"""Precision and recall of candidates, on a person's model-labelled messages."""

import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from afterword.text.statements import find_statements
from afterword.text.token_estimate import estimate_tokens

SHORT_LIVED = ("progress", "next")
"""Labels of statements that belong in the hand-off, and not in the queue."""
DATA = Path(__file__).parent / "data" / "candidates"

# The cut with the best F1 on the development set.
BASELINE_TOKENS = 17
CORRECTION_KINDS = ("fact", "rule", "preference")


@dataclass(frozen=True)
class Outcome:
    """One message's label, and the predictions of the extractor and of the baseline."""

    language: str
    label: str | None
    kind: str | None
    is_long: bool


def measure(path: Path) -> dict:
    """Score the extractor on one labelled file.

    A message counts as found if it has any finding. The baseline keeps every long message.
    """
    lines = path.read_text(encoding="utf-8").splitlines()
    outcomes = [_outcome(row) for row in map(json.loads, lines) if row["role"] == "user"]
    hits = [outcome for outcome in outcomes if outcome.label and outcome.kind]

    def group(field: str) -> dict:
        values = sorted({getattr(outcome, field) for outcome in outcomes})
        return {v: _scores([o for o in outcomes if getattr(o, field) == v]) for v in values}

    return {
        **_scores(outcomes),
        "kind_agreement": _share(sum(map(_agrees, hits)), len(hits)),
        "by_language": group("language"),
        "length_baseline": _scores(outcomes, by="is_long"),
    }


def _outcome(message: dict) -> Outcome:
    text = message["text"]
    findings = find_statements(text)
    return Outcome(
        "zh" if re.search("[\u4e00-\u9fff]", text) else "en",
        None if message["keep"] in SHORT_LIVED else message["keep"],
        findings[0].kind if findings else None,
        estimate_tokens(text) >= BASELINE_TOKENS,
    )


def _agrees(outcome: Outcome) -> bool:
    if outcome.label == "correction":
        return outcome.kind in CORRECTION_KINDS
    return outcome.kind == outcome.label


def _scores(outcomes: list[Outcome], by: str = "kind") -> dict:
    found = [outcome for outcome in outcomes if getattr(outcome, by)]
    right = sum(outcome.label is not None for outcome in found)
    labelled = sum(outcome.label is not None for outcome in outcomes)
    return {
        "messages": len(outcomes),
        "labelled": labelled,
        "found": len(found),
        "precision": _share(right, len(found)),
        "recall": _share(right, labelled),
    }


def _share(part: int, whole: int) -> float:
    return part / whole if whole else 0.0


def main() -> None:
    for path in [Path(name) for name in sys.argv[1:]] or sorted(DATA.glob("*.jsonl")):
        result = measure(path)
        print(f"{path.stem}: {result['messages']} messages, model-written and model-labelled")
        rows = {"all": result, **result["by_language"]}
        for name, row in {**rows, "length only": result["length_baseline"]}.items():
            print(
                f"  {name:<12} precision {row['precision']:6.1%} of {row['found']:>3}"
                f"   recall {row['recall']:6.1%} of {row['labelled']:>3}"
            )
        print(f"  the kind agrees in {result['kind_agreement']:.1%} of those rightly found")


if __name__ == "__main__":
    main()
