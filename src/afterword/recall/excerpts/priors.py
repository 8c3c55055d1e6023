"""The query-independent prior that an excerpt is of lasting use."""

import math
from collections.abc import Sequence
from operator import mul

from afterword.recall.excerpts import weights
from afterword.records import Excerpt, ExcerptKind, Role
from afterword.text import instructions
from afterword.text.discourse import Marker, has_marker
from afterword.text.token_estimate import estimate_tokens


def prior_logit(excerpt: Excerpt, vector: Sequence[float] | None) -> float:
    """Return the excerpt's prior as a logit. `vector` is its embedding by the default model."""
    if excerpt.kind is ExcerptKind.INSTRUCTION:
        return instructions.instruction_logit(excerpt.text, vector)
    if vector is None:
        return weights.logit("prior by words", features(excerpt))
    vector_logit = sum(map(mul, weights.load_models()["prior direction"], vector))
    return float(weights.logit("prior by meaning", features(excerpt)) + vector_logit)


def features(excerpt: Excerpt) -> dict[str, float]:
    prompt = " ".join(excerpt.texts(Role.PERSON, Role.SCRIPT))
    answer = " ".join(excerpt.texts(Role.ASSISTANT, Role.MESSAGE))
    return {
        excerpt.kind: 1.0,
        "has a prompt": bool(prompt),
        "has an error": bool(excerpt.texts(Role.ERROR)),
        "accepts a proposal": len(excerpt.texts(Role.PERSON)) == 2,
        "prompt length": math.log1p(estimate_tokens(prompt)),
        "answer length": math.log1p(estimate_tokens(answer)),
        "answer gives a reason": has_marker(Marker.REASON, answer),
        "prompt instructs": instructions.instruction_logit(prompt, None) if prompt else 0.0,
    }
