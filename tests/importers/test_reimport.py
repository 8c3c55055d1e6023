"""A Markdown file that was edited is imported again."""

import pytest
from support.library import texts

NOTES = (
    "# Staging\n\nIt listens on port {}.\n\n# Habits\n\n- Review within {} days\n- Squash fixups\n"
)


@pytest.fixture
def imported(library, project):
    def write(text, name="notes.md", **options):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text(text, encoding="utf-8")
        return library.import_file(project / name, **options)

    return write


def test_an_edit_updates_its_memory_which_keeps_all_else(library, imported):
    imported(NOTES.format(8443, 2))
    library.update(library.memories()[0].id, pinned=True, tags=["infra"])
    before = [(x.id, x.pinned, x.tags) for x in library.memories()]
    for port, days, count in ((9443, 3, 2), (9443, 3, 0), (8443, 3, 1)):
        assert imported(NOTES.format(port, days)).imported == count
        assert sorted((x.id, x.pinned, x.tags) for x in library.memories()) == sorted(before)
        assert {f"It listens on port {port}.", f"Review within {days} days"} < {
            *texts(library.memories())
        }
    library.undo()
    assert "It listens on port 9443." in texts(library.memories())


def test_a_file_of_the_same_name_is_another_file(library, imported):
    imported("# Port\n\nThe service listens on port 80.", "shop/notes.md")
    imported("# Port\n\nThe service listens on port 81.", "blog/notes.md")
    assert len(library.memories()) == 2


def test_an_import_that_left_no_trace_of_its_file_is_updated_too(library, imported):
    imported("# Staging\n\nThe staging gateway listens on port 8443.")
    with library.workspace.write() as txn:
        txn.tables.connection.execute("DELETE FROM marks")
    imported("# Staging\n\nThe staging gateway listens on port 9443.")
    assert texts(library.memories()) == ["The staging gateway listens on port 9443."]


def test_an_edit_on_both_sides_waits_for_review(library, imported):
    imported("# Staging\n\nIt listens on port 8443.")
    library.update(library.memories()[0].id, text="It listens on port 7443.")
    for _ in range(2):
        imported("# Staging\n\nIt listens on port 9443.")
    assert texts(library.memories()) == ["It listens on port 7443."]
    assert texts(library.pending()) == ["It listens on port 9443."]


def test_a_models_edit_of_an_approved_note_waits_for_review(library, imported):
    note = "---\nname: port\ntype: project\n---\nStaging listens on port {}."
    imported(note.format(8443), format="claude-code")
    imported(note.format(7443), format="claude-code")
    (memory,) = library.memories()
    library.approve(memory.id)
    imported(note.format(9443), format="claude-code")
    assert texts(library.memories()) == ["Staging listens on port 7443."]
    assert texts(library.pending()) == ["Staging listens on port 9443."]


def test_an_export_that_is_edited_twice_leaves_one_value(library, tmp_path):
    library.remember("Staging listens on port 8443.")
    library.export_markdown(tmp_path / "out")
    file = tmp_path / "out" / "MEMORY.md"
    exported = file.read_text(encoding="utf-8")
    for port in ("9443", "7443", "7443"):
        file.write_text(exported.replace("port 8443", f"port {port}"), encoding="utf-8")
        library.import_file(tmp_path / "out")
        assert texts(library.memories()) == [f"Staging listens on port {port}."]
