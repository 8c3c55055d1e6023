"""The views of past turns and of a prompt that is tried."""

from afterword.api.library import Library
from afterword.text.token_estimate import estimate_tokens
from afterword.web.params import RequestParams
from afterword.web.views.base import PageView, Values, hit_of

_NEAR_MISSES = 6


def _recall(library: Library, params: RequestParams) -> Values:
    turns = library.audit.latest_turns(params["record"] or None, params.page)
    record = params["record"] and hit_of(library, params["record"])
    return {"turns": turns, "record": record}


def _recall_preview(library: Library, params: RequestParams) -> Values:
    """Load what automatic recall would inject for a prompt, and the near misses."""
    context = library.context(params["prompt"])
    injected = {hit.id for hit in context.hits}
    was_searched = context.retrieved is not None
    near = library.recall(params["prompt"], _NEAR_MISSES, remote=False) if was_searched else []
    return {
        "context": context,
        "tokens": estimate_tokens(context.text),
        "misses": [hit for hit in near if hit.id not in injected],
        "model": library.model.status(),
    }


VIEWS = {
    "recall": PageView(_recall, "recall", preloads_model=True),
    "trial": PageView(_recall_preview),
}
