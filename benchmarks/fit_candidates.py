"""Fits the weights of the evidence for proposing a memory, and rewrites `weights.toml`.

A logistic regression on model-labelled messages, where a message scores as its best passage.
The held-out set is never read.
"""

import json
import math
import random
from pathlib import Path

from afterword.text import findings
from afterword.text.findings.passages import passages

DATA = Path(__file__).parent / "data" / "candidates"
SETS = ("development", "varied")
ROLES = ("user", "assistant")

# Each weight starts here, is drawn back here and keeps this sign, since the set is small.
PRIORS = {
    4.0: "answers labelled_next explained_attempt",
    3.0: "order standing choice failed design failed_attempt",
    2.5: "deferred liking obligation structure",
    2.0: "method correction context milestone prefers",
    1.2: "ban large_milestone contrast",
    0.7: "flow later universal ours experience lasting_subject past_harm attempt",
    0.4: "states reason technical name full very_full introduces condition sequence large harm",
    -0.3: "short addressee",
    -1.2: "deixis edit own_doing",
    -2.0: "momentary request narration trouble doubt lesson personal no_subject",
    -2.5: "base",
}
# Too few of these messages are long or chatty for the fit to learn these.
FIXED = {"asks_for_help": -2.0, "item": -1.5, "long_message": -1.5, "chat": -4.0}
# The phrases were written with these messages in view. Hiding some imitates new wording.
HIDDEN = 0.05
ROUNDS = 200
PULL = 2.0
# A finding needs this much more than even odds, since the queue must stay short.
MARGIN = 0.4

Example = tuple[str, list[list[str]], bool]


def examples() -> list[Example]:
    found = []
    for name in SETS:
        for line in (DATA / f"{name}.jsonl").read_text(encoding="utf-8").splitlines():
            message = json.loads(line)
            shown = [sorted(each.evidence) for each in passages(message["role"], message["text"])]
            found.append((message["role"], shown, message["keep"] is not None))
    return found


def fit(labelled: list[Example]) -> dict[str, dict[str, float]]:
    priors = {name: prior for prior, names in PRIORS.items() for name in names.split()}
    chance = random.Random(0)
    fitted = {}
    for role in ROLES:
        weights = priors | FIXED
        own = [(shown, keep) for speaker, shown, keep in labelled if speaker == role and shown]
        for step in range(ROUNDS):
            rate = 0.05 * (1 - step / ROUNDS)
            chance.shuffle(own)
            for shown, keep in own:
                seen = [["base", *(n for n in ns if chance.random() > HIDDEN)] for ns in shown]
                total, best = max((sum(weights[n] for n in names), names) for names in seen)
                for name in priors.keys() & best:
                    weights[name] += rate * (keep - 1 / (1 + math.exp(-total)))
            for name, prior in priors.items():
                weight = weights[name] + rate * PULL * (prior - weights[name])
                weights[name] = weight if weight * prior > 0 else 0.0
        weights["base"] -= MARGIN
        fitted[role] = {name: round(weights[name], 2) for name in sorted(weights)}
    return fitted


def main() -> None:
    lines = ["# Written by benchmarks/fit_candidates.py. Run it again after changing the evidence."]
    for role, weights in fit(examples()).items():
        lines += ["", f"[{role}]", *(f"{n} = {weight}" for n, weight in weights.items() if weight)]
    path = Path(findings.__file__).with_name("weights.toml")
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
