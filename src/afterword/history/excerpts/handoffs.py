"""Derives hand-off excerpts: a session's last task, result, open items and edited files."""

from collections.abc import Sequence
from itertools import islice

from afterword.history.excerpts.exchanges import problem_of
from afterword.history.excerpts.rounds import Round, excerpt_of, metadata_of
from afterword.records import Excerpt, ExcerptKind, Message, Part, Role
from afterword.text.open_items import is_finished_by, split_open_items
from afterword.text.passages import abridge
from afterword.text.small_talk import is_small_talk
from afterword.text.token_estimate import estimate_tokens

LAST_ROUNDS = 4
_TASK_TOKENS = 30
_DONE_TOKENS = 50
_ITEM_TOKENS = 60
_MAX_ITEMS = 4
_MAX_FILES = 4
_MIN_REPORT_TOKENS = 15


def derive_hand_off(rounds: Sequence[Round]) -> Excerpt | None:
    """Return the session's hand-off, if it has one. `rounds` must end with its last round."""
    recent = [each for each in rounds if each.replies][-LAST_ROUNDS:]
    if not recent:
        return None
    branch = metadata_of(recent[-1].replies[-1]).branch
    recent = [each for each in recent if metadata_of(each.replies[-1]).branch == branch]
    reports = [each for each in recent if _is_report(each)]
    source, unfinished = _open_items(recent)
    items, paths = list(dict.fromkeys(unfinished))[-_MAX_ITEMS:], _edited_paths(recent)
    last = (reports or recent)[-1]
    # A script that only asked a question leaves no work in progress.
    if not (items or paths or (reports and not last.is_scripted)):
        return None
    requests = [x for x in recent if x.time <= last.time and x.typed and not is_small_talk(x.typed)]
    task = requests[-1] if requests and not last.is_scripted else None
    done, _ = split_open_items(last.answer)
    parts = [
        *(problem_of(task, _TASK_TOKENS) if task else ()),
        Part(Role.ASSISTANT, abridge(" ".join(done), _DONE_TOKENS)),
        *(Part(Role.OPEN, abridge(item, _ITEM_TOKENS)) for item in items),
        Part(Role.EDITED, ", ".join(paths)),
    ]
    sources = (task and task.prompt, last.replies[-1], source if items else None, *paths.values())
    ids = {each.id for each in sources if each}
    quoted = [message for each in recent for message in each.messages if message.id in ids]
    return excerpt_of(ExcerptKind.HAND_OFF, parts, quoted, recent[-1].replies[-1].time)


def _is_report(current: Round) -> bool:
    """Whether the reply reports on work, unlike the reply to "commit" or "thanks"."""
    is_chore = current.is_chore and not split_open_items(current.answer)[1]
    return not is_chore and sum(map(estimate_tokens, current.answer)) >= _MIN_REPORT_TOKENS


def _open_items(recent: Sequence[Round]) -> tuple[Message | None, list[str]]:
    """Return the latest reply that lists open items, and those not reported done since."""
    for index in reversed(range(len(recent))):
        if items := split_open_items(recent[index].answer)[1]:
            later = ["\n".join(each.answer) for each in recent[index + 1 :]]
            remaining = [x for x in items if not any(is_finished_by(x, text) for text in later)]
            return recent[index].replies[-1], remaining
    return None, []


def _edited_paths(recent: Sequence[Round]) -> dict[str, Message]:
    """Return the most recently edited paths, each with a message that has an edit of it."""
    edits = [
        (x.text, message)
        for each in recent
        for message, x in each.actions
        if x.kind == "edit" and x.outcome in ("ok", "unknown")
    ]
    return dict(islice(dict(reversed(edits)).items(), _MAX_FILES))
