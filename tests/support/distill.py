"""A scripted note-taker, for tests that need no provider."""

import json

from afterword.distill.notes import next_task


def note(text, quote, kind="fact", **fields):
    return {"kind": kind, "text": text, "quote": quote, "triggers": [], **fields}


def answer(*notes, hand_off=""):
    return json.dumps({"notes": notes, "hand_off": hand_off}, ensure_ascii=False)


def pending(library):
    with library.workspace.runtime.database.read() as tables:
        return tables.distilled.pending()


def task_for(library):
    """Return the request for the newest session that is not distilled."""
    return next_task(library.workspace.runtime, pending(library)[0])


def distill(library, *notes, hand_off=""):
    """Answer that request with these notes, and return how many were stored."""
    return task_for(library).store(answer(*notes, hand_off=hand_off))


def label_in(task, text):
    """Return the name that the request gives the related memory with this text."""
    (label,) = [x for x, _, shown in json.loads(task.request.prompt)["memories"] if shown == text]
    return label
