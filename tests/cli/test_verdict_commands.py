"""A verdict in the terminal applies only to the revision that was printed."""

import pytest
import typer
from support.cli import run
from support.library import texts

from afterword.cli import review_interactive


@pytest.mark.parametrize("key", ["a", "r", "m"])
def test_the_queue_shows_again_what_changed_while_it_asked(library, monkeypatch, capsys, key):
    library.remember("Apples are stored in the cellar")
    waiting = library.suggest("Apples are stored in the attic")

    def typed():
        library.update(waiting.id, text="Pears are sold")
        yield from [key, library.memories()[0].id, "Apples"] if key == "m" else [key]
        yield "q"

    answers = typed()
    monkeypatch.setattr(typer, "prompt", lambda *_, **__: next(answers))
    review_interactive.run(library)
    assert "Pears are sold" in capsys.readouterr().out
    assert texts(library.pending()) == ["Pears are sold"]


def test_a_script_can_name_the_revisions(library, agent, project, monkeypatch):
    monkeypatch.chdir(project)
    note, other = agent.remember("Ada owns CI").record, library.remember("Tea is at four").record
    latest = agent.update(note.id, text="Bob owns CI").record
    keep = ("review", "keep", note.id, "--over", other.id, "--revision")
    assert "has changed" in run(*keep, note.revision, "--revision", other.revision).err
    assert run(*keep, latest.revision, "--revision", other.revision).code == 0
