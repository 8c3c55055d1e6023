"""The views of past turns and of a prompt that is tried."""

from afterword.api.library import Library
from afterword.api.trial import THRESHOLD_SCORE
from afterword.web.params import RequestParams
from afterword.web.views.base import PageView, Values, hit_of


def _recall(library: Library, params: RequestParams) -> Values:
    turns = library.audit.latest_turns(params["record"] or None, params.page)
    record = params["record"] and hit_of(library, params["record"])
    return {"turns": turns, "record": record}


def _trial(library: Library, params: RequestParams) -> Values:
    return {
        "trial": library.explore.try_prompt(params["prompt"]),
        "threshold": THRESHOLD_SCORE,
        "model": library.model.status(),
    }


VIEWS = {
    "recall": PageView(_recall, "recall", preloads_model=True),
    "trial": PageView(_trial),
}
