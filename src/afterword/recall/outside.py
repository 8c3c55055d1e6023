"""Adds the results of the remote search, if a person has set one up."""

import hashlib
import os

from afterword.errors import RemoteError
from afterword.recall.hits import REMOTE
from afterword.recall.query import Query
from afterword.recall.scoring import Candidate, best_first
from afterword.records import Passage, now
from afterword.settings import Settings
from afterword.text.display import title_for, well_formed
from afterword.text.secrets import redact

_QUERY_CHARACTERS = 2000
_STEP = 0.001


def with_remote(
    local: list[Candidate], settings: Settings, query: Query, faults: list[str]
) -> list[Candidate]:
    """Both lists as one. A failure is added to `faults`, and leaves the local results."""
    url = settings.remote_url or os.environ.get("DSH_HONCHO_MCP_URL")
    if not (url and query.text):
        return local
    from afterword.recall.remote import search_remote

    token = settings.remote_token or os.environ.get("DSH_HONCHO_MCP_TOKEN")
    words, tool = query.text[:_QUERY_CHARACTERS], settings.remote_tool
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
