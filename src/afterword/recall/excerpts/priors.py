"""How likely an excerpt is to be of lasting use, before any prompt is known."""

import math
from collections.abc import Sequence
from operator import mul

from afterword.recall.excerpts import weights
from afterword.records import Excerpt, ExcerptKind, Role
from afterword.text import instructions
from afterword.text.discourse import Marker, shows
from afterword.text.display import estimate_tokens


def prior_of(excerpt: Excerpt, vector: Sequence[float] | None) -> float:
    """As log-odds. `vector` is the default model's, of the excerpt's text."""
    if excerpt.kind is ExcerptKind.INSTRUCTION:
        return instructions.log_odds(excerpt.text, vector)
    if vector is None:
        return weights.log_odds("prior by words", features(excerpt))
    by_vector = sum(map(mul, weights.fitted()["prior direction"], vector))
    return float(weights.log_odds("prior by meaning", features(excerpt)) + by_vector)


def features(excerpt: Excerpt) -> dict[str, float]:
    said = " ".join(excerpt.texts(Role.PERSON, Role.SCRIPT))
    answer = " ".join(excerpt.texts(Role.ASSISTANT, Role.MESSAGE))
    return {
        excerpt.kind: 1.0,
        "has a prompt": bool(said),
        "has an error": bool(excerpt.texts(Role.ERROR)),
        "accepts a proposal": len(excerpt.texts(Role.PERSON)) == 2,
        "prompt length": math.log1p(estimate_tokens(said)),
        "answer length": math.log1p(estimate_tokens(answer)),
        "answer gives a reason": shows(Marker.REASON, answer),
        "prompt instructs": instructions.log_odds(said, None) if said else 0.0,
    }
