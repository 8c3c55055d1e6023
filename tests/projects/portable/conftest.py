"""Teammates, each with a library and a clone of one repository."""

from contextlib import ExitStack

import pytest
from support.history import git
from support.library import texts

import afterword


class Teammate:
    def __init__(self, library, clone):
        self.library, self.clone, self.folder = library, clone, clone / "team"

    def publish(self):
        return self.library.publish(self.folder)

    def commit(self):
        git(self.clone, "add", "-A")
        git(self.clone, "commit", "--allow-empty", "-m", "Publish")

    def pull(self, other):
        git(self.clone, "pull", "--no-rebase", "--no-edit", str(other.clone), "main")

    def share(self, *others):
        result = self.publish()
        self.commit()
        for other in others:
            other.pull(self)
        return result

    def bind(self):
        self.library.sources.add_folder(self.folder)

    def recalls(self, query):
        return texts(self.library.recall(query))

    def id_of(self, query):
        return self.library.recall(query)[0].id

    def told(self):
        return "\n".join(self.library.portable.take_notices())


@pytest.fixture
def teammate(tmp_path):
    """Returns a new teammate. Commands and hooks use the library of the one without a name."""
    with ExitStack() as stack:

        def join(name=None):
            clone = tmp_path / (name or "me") / "app"
            clone.mkdir(parents=True)
            git(clone, "init", "-b", "main")
            home = name and tmp_path / name / "home"
            return Teammate(stack.enter_context(afterword.open(clone, home=home)), clone)

        yield join


@pytest.fixture
def ann(teammate):
    return teammate("ann")


@pytest.fixture
def me(teammate, monkeypatch):
    joined = teammate()
    monkeypatch.chdir(joined.clone)
    return joined
