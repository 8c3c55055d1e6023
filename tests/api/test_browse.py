"""The paginated views that the web page uses."""

from datetime import timedelta

import pytest
from support.history import sql
from support.library import as_agent, import_rows, message

import afterword
from afterword import Library
from afterword.errors import Refused
from afterword.projects import manage
from afterword.records import Scope, now
from afterword.store.listings import TREE_ROOT, MemoryFilter

NOTES = ["Staging listens on port 8443", "Use the dark theme in fooBar 1.4", "数据库端口是5432"]


def listed(library, page=1, **selection):
    return [x.hit.text for x in library.browse.memories(MemoryFilter(**selection), page).items]


@pytest.mark.parametrize(
    ("phrase", "note"),
    [("Staging listens on port 8443", 0), ("theme in fooBar 1.4", 1), ("端口是5432", 2)],
)
def test_no_keystroke_loses_the_memory_that_is_being_typed(library, phrase, note):
    for text in NOTES:
        library.remember(text)
    for end in range(1, len(phrase)):
        assert NOTES[note] in listed(library, words=phrase[:end]), phrase[:end]
    assert listed(library, words=phrase) == [NOTES[note]]


@pytest.mark.parametrize("words", ['"', "a* OR (", "NEAR(x y)", "%", "'; --", "staging zebra", "-"])
def test_typed_text_is_never_syntax(library, words):
    library.remember(NOTES[0])
    assert listed(library, words=words) == []


def test_a_list_keeps_to_the_project_and_finds_ids(library, tmp_path):
    own = library.remember(NOTES[0])
    library.remember(NOTES[1], personal=True)
    with afterword.open(tmp_path) as other:
        foreign = other.remember("Staging of another project")
    assert listed(library, words="staging") == listed(library, words=own.id[:6]) == NOTES[:1]
    assert listed(library, words=foreign.id) == []
    assert listed(library, scope=Scope.PERSONAL) == [NOTES[1]]
    assert listed(library, page=99) == NOTES[1::-1]


def test_the_child_of_an_expired_parent_is_at_the_top(library):
    parent = library.remember(NOTES[0], expires=now() + timedelta(days=1))
    library.remember(NOTES[1], parent=parent.id)
    assert listed(library, parent=parent.id) == [NOTES[1]]
    sql(library, "UPDATE memories SET expires = 1 WHERE expires")
    assert listed(library, parent=TREE_ROOT) == [NOTES[1]]


def test_a_transcript_opens_at_the_message(library):
    import_rows(library, *(message(f"Step {n}", time=1_700_000_000 + n) for n in range(70)))
    (hit,) = library.recall("65", 1)
    found = library.explore.transcript(hit.id).messages
    assert (found.number, found.items[5].text) == (3, "Step 65")


def test_the_timeline_has_the_sessions_that_the_command_lists(library):
    names = ("kept", "forgotten", "purged")
    rows = (message(x, session=x, time=1_700_000_000 + n) for n, x in enumerate(names))
    import_rows(library, *rows)
    library.history.forget("forgotten")
    library.history.purge("purged")
    sessions, sittings = library.history.sessions(), library.explore.timeline().items[::-1]
    assert [(x.id, x.messages) for x in sessions] == [("kept", 1), ("forgotten", 0)]
    assert [(x.session, x.title) for x in sittings] == [(sessions[0], "kept"), (sessions[1], "")]


def test_a_personal_memory_from_a_passage_goes_with_its_project(library):
    import_rows(library, message("The client is called Quokka Ltd"))
    (hit,) = library.recall("quokka")
    library.remember_from(hit.id, "My client is Quokka Ltd", personal=True)
    assert library.projects.delete().memories == 1


def test_a_skill_is_not_written_into_another_projects_folder(library, agent, tmp_path):
    skill = agent.suggest("Release: tag, then push", skill=True)
    (tmp_path / "other").mkdir()
    with afterword.open(tmp_path / "other") as other:
        chosen = Library(manage.by_id(other.workspace, skill.record.project))
        with pytest.raises(Refused, match="its project's folder"):
            chosen.approve(skill.id)
    assert (list(tmp_path.rglob("SKILL.md")), len(library.pending())) == ([], 1)


def test_an_agent_cannot_browse(library):
    with pytest.raises(Refused):
        _ = as_agent(library).browse
