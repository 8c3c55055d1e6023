"""Merges in the results of the remote search, if one is configured."""

import hashlib
import os
from collections.abc import Callable

from afterword.errors import RemoteError
from afterword.recall.hits import REMOTE_REF_PREFIX
from afterword.recall.query import Query
from afterword.recall.scoring import ScoredRecord, best_first
from afterword.records import Passage, now
from afterword.settings import Settings
from afterword.text.escaping import replace_invalid_characters
from afterword.text.secrets import redact
from afterword.text.titles import title_for

_MAX_QUERY_CHARACTERS = 2000
_URL_VARIABLE = "DSH_HONCHO_MCP_URL"
_SCORE_STEP = 0.001


def with_remote(
    local: list[ScoredRecord], settings: Settings, query: Callable[[], str], faults: list[str]
) -> list[ScoredRecord]:
    """Interleave remote results with `local`. A failure is appended to `faults`, not raised.

    `query` is called only if there is an endpoint.
    """
    url, token = _endpoint(settings)
    # Redact first: a secret that query extraction has cut in two is no longer recognized.
    query_text = (
        url
        and Query.of(redact(replace_invalid_characters(query())), None).text[:_MAX_QUERY_CHARACTERS]
    )
    if not (url and query_text):
        return local
    from afterword.recall.sources.remote_client import search_remote

    tool = settings.remote_tool
    try:
        results = search_remote(url, token, tool, query_text, settings.remote_timeout)
    except RemoteError as error:
        faults.append(f"The remote search was left out. {error}")
        return local
    texts = dict.fromkeys(
        filter(None, (redact(replace_invalid_characters(x)).strip() for x in results))
    )
    known = {each.record.text for each in local}
    remote, score = [], 1.0
    for rank, text in enumerate(text for text in texts if text not in known):
        # Remote results have no scores, so each is scored just below the local one of its rank.
        score = (local[rank].score if rank < len(local) else score) - _SCORE_STEP
        text_id = hashlib.sha256(text.encode()).hexdigest()[:32]
        passage = Passage(text_id, None, title_for(text), text, now(), REMOTE_REF_PREFIX + tool)
        remote.append(ScoredRecord(passage, {"remote": score}))
    return best_first([*local, *remote])


def unused_endpoint_hint(settings: Settings) -> str | None:
    """Return a hint on opting in, if only the environment names an endpoint.

    The variable is not used by itself, since another tool may have set it.
    """
    if settings.remote_url or not os.environ.get(_URL_VARIABLE):
        return None
    return (
        f"{_URL_VARIABLE} is set, but gets no searches. To send them there, run "
        f'`afterword config set remote_url "${_URL_VARIABLE}"`, with --project for this one alone.'
    )


def _endpoint(settings: Settings) -> tuple[str | None, str | None]:
    """Return the URL and its token. The environment's token is never sent to a different URL."""
    url, inherited = settings.remote_url, os.environ.get(_URL_VARIABLE)
    token = os.environ.get("DSH_HONCHO_MCP_TOKEN") if inherited in (url, None) else None
    return url, settings.remote_token or token
