"""On the Chinese page, an error's English message is preceded by a Chinese summary."""

import pytest
from support.library import configure

from afterword import errors
from afterword.web.i18n import catalog

SECRET = "ghp_" + "a1B2c3D4e5F6" * 3


@pytest.fixture
def refusal(request, monkeypatch):
    """Return an action's error message."""
    monkeypatch.setattr("afterword.runtime.resources.LOCK_WAIT_SECONDS", 0.01)
    client = request.getfixturevalue("client")  # Only now, since a connection reads that once.

    def said(name, values, language="zh-CN"):
        answer = client.post(f"act/{name}", json=values, headers={"Accept-Language": language})
        return answer.json()["error"]

    return said


def test_every_kind_of_error_has_a_summary_of_its_own():
    kinds = {x.__name__ for x in vars(errors).values() if isinstance(x, type)}
    assert len(kinds) > 15
    assert len({catalog("zh")[name] for name in kinds}) == len(kinds)


def test_the_common_errors_are_told_apart(refusal, library):
    configure(library, pinned_bytes=300)
    memory = library.remember("Backups are kept for 14 days")
    change = library.last_change(memory.id).change
    library.update(memory.id, text="Backups are kept for 90 days")
    stale = {"id": memory.id, "revision": memory.record.revision, "text": "For ever"}
    for kind, name, values in (
        ("SecretRefused", "remember", {"text": f"The token is {SECRET}"}),
        ("TooLong", "remember", {"text": "word " * 20_000}),
        ("TooLong", "remember", {"text": "Short", "title": "word " * 100}),
        ("OverBudget", "remember", {"text": "A long one. " * 40, "pinned": "true"}),
        ("Outdated", "update", stale),
        ("Outdated", "undo", {"id": memory.id, "change": change}),
        ("NotFound", "forget", {"id": "f" * 32}),
        ("InvalidSetting", "configure", {"name": "recall_limit", "value": "500"}),
    ):
        assert refusal(name, values) == f"{catalog('zh')[kind]}\n{refusal(name, values, 'en')}"
    with library.workspace.write():
        assert refusal("forget", {"id": memory.id}).startswith(catalog("zh")["LibraryBusy"])
