"""Anchors, and memories that go stale when their files change."""

import json
import os
import shutil
import subprocess

import pytest
from support.library import import_rows, stored, texts

import afterword
from afterword.errors import InvalidInput, Refused
from afterword.recall.hits import MAX_FILES_CHECKED, POSSIBLY_STALE

TEXT = "Retrying inside src/pay.py charged customers twice."


def code(name, lines=60):
    return "".join(f"{name}_{n} = compute('{name}', {n})\n" for n in range(lines))


@pytest.fixture
def file(project):
    (project / "src").mkdir()
    (project / "src/pay.py").write_text(code("pay"), encoding="utf-8")
    return project / "src/pay.py"


def paths(record):
    return [anchor.path for anchor in record.anchors]


def is_marked(library):
    return POSSIBLY_STALE in library.recall("charged twice")[0].marks


@pytest.mark.parametrize("text", [TEXT, "不要改src/pay.py里的重试", "See `./src/pay.py:12`."])
def test_a_named_file_is_recorded_without_its_text(library, file, text):
    record = library.remember(f"{text} Not src/absent.py, nor src/.").record
    assert paths(record) == ["src/pay.py"]
    assert b"compute" not in bytes.fromhex(record.anchors[0].sketch)


@pytest.mark.parametrize(
    ("content", "is_stale"),
    [
        (code("pay") + code("more", 5), False),
        (code("pay").replace("'", '"').replace("(", "(\n    ").replace("\n", "\r\n"), False),
        (code("pay", 5) + code("other"), True),
        ("", True),
    ],
    ids=["small edit", "reformatted", "rewritten", "emptied"],
)
def test_only_a_large_change_makes_it_stale(library, file, content, is_stale):
    library.remember(TEXT)
    assert not is_marked(library)
    file.write_text(content, encoding="utf-8")
    assert is_marked(library) == bool(library.truth.stale()) == is_stale
    assert (POSSIBLY_STALE in library.context(f"Why is it that {TEXT}").text) == is_stale


def test_accepting_clears_the_stale_label_and_can_be_undone(library, agent, file):
    note = agent.remember(TEXT)
    file.unlink()
    assert [(x.path, x.state) for x in library.truth.stale()[0].files] == [("src/pay.py", "gone")]
    with pytest.raises(Refused, match="Only a person"):
        agent.truth.accept(note.id)
    assert library.truth.accept(note.id).trust == "agent"
    assert not is_marked(library)
    library.undo()
    assert is_marked(library)


def test_a_new_text_records_anew_and_going_back_does_not(library, file):
    memory = library.remember(TEXT)
    file.write_text(code("other"), encoding="utf-8")
    library.update(memory.id, tags=["billing"])
    assert is_marked(library)
    for go_back in (library.undo, lambda: library.truth.revert(memory.id)):
        library.update(memory.id, text=f"{TEXT} It still does.")
        assert not is_marked(library)
        go_back()
        assert is_marked(library)


def test_given_anchors_outlast_the_text_and_are_checked(library, project, file, tmp_path):
    memory = library.remember("Never retry a charge.", anchors=[str(file)])
    assert paths(library.update(memory.id, text="Do not retry.").record) == ["src/pay.py"]
    assert paths(library.update(memory.id, personal=True).record) == []
    (tmp_path / "outside.txt").write_text("x", encoding="utf-8")
    (project / "link.txt").symlink_to(tmp_path / "outside.txt")
    os.mkfifo(project / "pipe.txt")
    for name in ("../outside.txt", "link.txt", "pipe.txt", "src", "absent.py"):
        with pytest.raises(InvalidInput, match="not a readable file"):
            library.remember("Other.", anchors=[name])
        assert paths(library.remember(f"Look at `{name}` first.").record) == []


def test_an_agents_anchor_on_a_confirmed_memory_waits_for_review(library, agent, file):
    memory = library.remember("Never retry a charge.")
    proposal = agent.update(memory.id, anchors=["src/pay.py"])
    assert 'sets anchors to "src/pay.py"' in library.effect_of(proposal.record)
    assert paths(stored(library, memory)) == []
    assert paths(library.approve(proposal.id)) == ["src/pay.py"]


def test_each_clone_checks_its_own_files(project, file, tmp_path):
    for command in (["init", "-q"], ["remote", "add", "origin", "https://git.invalid/a/b"]):
        subprocess.run(["git", *command], cwd=project, check=True)
    clone = shutil.copytree(project, tmp_path / "clone")
    with afterword.open(project / "src") as here, afterword.open(clone) as there:
        assert paths(here.remember("pay.py charged twice").record) == ["src/pay.py"]
        assert not is_marked(there)
        (clone / "src/pay.py").unlink()
        assert (is_marked(here), is_marked(there)) == (False, True)


def test_an_export_keeps_the_state_and_an_import_records_it(library, project, file, tmp_path):
    report = import_rows(library, {"text": "It charged twice.", "anchors": "src/pay.py,gone.py"})
    assert "an anchor was dropped" in json.dumps(report, default=vars)
    library.export_file(tmp_path / "out.jsonl")
    file.write_text(code("other"), encoding="utf-8")
    with afterword.open(project, home=tmp_path / "other") as other:
        other.import_file(tmp_path / "out.jsonl")
        assert texts(x.memory for x in other.truth.stale()) == ["It charged twice."]


def test_recall_checks_a_bounded_number_of_files_and_review_all(library, project):
    files = [project / f"part_{n}.py" for n in range(MAX_FILES_CHECKED + 3)]
    for each in files:
        each.touch()
    import_rows(library, *({"text": f"Beware of {each.name}"} for each in files))
    for each in files:
        each.unlink()
    assert sum(bool(hit.marks) for hit in library.recall("beware", 100)) == MAX_FILES_CHECKED
    assert len(library.truth.stale()) == len(files)
