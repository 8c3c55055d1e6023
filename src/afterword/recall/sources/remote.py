"""Adds the results of the remote search, if a person has set one up."""

import hashlib
import os
from collections.abc import Callable

from afterword.errors import RemoteError
from afterword.recall.hits import REMOTE
from afterword.recall.query import Query
from afterword.recall.scoring import Candidate, best_first
from afterword.records import Passage, now
from afterword.settings import Settings
from afterword.text.display import title_for, well_formed
from afterword.text.secrets import redact

_QUERY_CHARACTERS = 2000
_URL_VARIABLE = "DSH_HONCHO_MCP_URL"
_STEP = 0.001


def with_remote(
    local: list[Candidate], settings: Settings, query: Callable[[], str], faults: list[str]
) -> list[Candidate]:
    """Both lists as one. A failure is added to `faults`, and leaves the local results.

    `query` is called only if there is an endpoint.
    """
    url, token = _endpoint(settings)
    # Redacted while it is whole: a secret that ranking has cut in two is no longer recognized.
    words = url and Query.of(redact(well_formed(query())), None).text[:_QUERY_CHARACTERS]
    if not (url and words):
        return local
    from afterword.recall.sources.remote_client import search_remote

    tool = settings.remote_tool
    try:
        answers = search_remote(url, token, tool, words, settings.remote_timeout)
    except RemoteError as error:
        faults.append(f"The remote search was left out. {error}")
        return local
    texts = dict.fromkeys(filter(None, (redact(well_formed(x)).strip() for x in answers)))
    known = {each.record.text for each in local}
    remote, score = [], 1.0
    for rank, text in enumerate(text for text in texts if text not in known):
        # Its results have ranks but no scores. Fusing two lists by rank makes them take turns.
        score = (local[rank].score if rank < len(local) else score) - _STEP
        text_id = hashlib.sha256(text.encode()).hexdigest()[:32]
        passage = Passage(text_id, None, title_for(text), text, now(), REMOTE + tool)
        remote.append(Candidate(passage, {"remote": score}))
    return best_first([*local, *remote])


def unused_endpoint(settings: Settings) -> str | None:
    """How to opt in, if the environment names an endpoint. Another tool may have left it there."""
    if settings.remote_url or not os.environ.get(_URL_VARIABLE):
        return None
    return (
        f"{_URL_VARIABLE} is set, but gets no searches. To send them there, run "
        f'`afterword config set remote_url "${_URL_VARIABLE}"`, with --project for this one alone.'
    )


def _endpoint(settings: Settings) -> tuple[str | None, str | None]:
    """The URL and its token. The environment's token never goes to another URL than its own."""
    url, inherited = settings.remote_url, os.environ.get(_URL_VARIABLE)
    token = os.environ.get("DSH_HONCHO_MCP_TOKEN") if inherited in (url, None) else None
    return url, settings.remote_token or token
