"""Clones, moves, deletions and changes of remote, in any order, against a model."""

import os
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule
from support.history import faults, git, repository
from support.library import texts

import afterword

PATHS = st.sampled_from("abcd")
REMOTES = st.sampled_from(
    [f"https://git.example/team/{x}.git" for x in ("starter", "shop", "blog")]
)
PICKS = st.integers(0, 3)


@dataclass(eq=False)
class Checkout:
    path: Path | None
    remote: str | None
    facts: set[str] = field(default_factory=set)
    is_lost: bool = False
    """Whether it has moved since it was last used, so that nobody can look at its remote."""
    known_remotes: set[str | None] = field(default_factory=set)
    """Those that it may still count as having: its own, and any from before it went missing."""


class Checkouts(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.top = Path(tempfile.mkdtemp(dir=os.environ["HOME"]))
        self.all = []

    def teardown(self):
        with self.opened(self.top) as library:
            assert faults(library) == []
        shutil.rmtree(self.top)

    def opened(self, folder):
        return afterword.open(folder, home=self.top / "library")

    @property
    def live(self):
        return [each for each in self.all if each.path]

    def pick(self, number):
        return self.live[number % len(self.live)]

    def free(self, name):
        for each in self.live:
            if each.path.name == name:
                shutil.rmtree(each.path)
                each.path = None
        return self.top / name

    @rule(name=PATHS, remote=st.none() | REMOTES, stores=st.booleans())
    def clone(self, name, remote, stores):
        self.all.append(Checkout(repository(self.free(name), remote), remote))
        if stores:
            self.remember(len(self.live) - 1)

    @precondition(lambda self: self.live)
    @rule(number=PICKS, name=PATHS)
    def move(self, number, name):
        if (checkout := self.pick(number)).path.name != name:
            checkout.path, checkout.is_lost = checkout.path.rename(self.free(name)), True

    @precondition(lambda self: self.live)
    @rule(number=PICKS)
    def delete(self, number):
        self.free(self.pick(number).path.name)

    @precondition(lambda self: self.live)
    @rule(number=PICKS)
    def initialize_again(self, number):
        old = self.pick(number)
        shutil.rmtree(old.path / ".git")
        self.all.append(Checkout(repository(old.path), None))
        old.path = None

    @precondition(lambda self: self.live)
    @rule(number=PICKS, remote=st.none() | REMOTES)
    def change_remote(self, number, remote):
        checkout = self.pick(number)
        if checkout.remote:
            git(checkout.path, "remote", "remove", "origin")
        if remote:
            git(checkout.path, "remote", "add", "origin", remote)
        checkout.remote = remote
        checkout.known_remotes.add(remote)

    @precondition(lambda self: self.live)
    @rule(number=PICKS)
    def remember(self, number):
        checkout = self.pick(number)
        fact = f"Service {sum(len(x.facts) for x in self.all)} is written down"
        with self.opened(checkout.path) as library:
            library.remember(fact)
        checkout.facts.add(fact)
        self.look(number)

    @precondition(lambda self: self.live)
    @rule(number=PICKS)
    def look(self, number):
        checkout = self.pick(number)
        with self.opened(checkout.path) as library:
            seen = set(texts(library.memories()))
        checkout.is_lost, checkout.known_remotes = False, {checkout.remote}
        assert checkout.facts <= seen
        for other in self.all:
            if other is checkout:
                continue
            is_visible = other.path and not other.is_lost
            remotes = {other.remote} if is_visible else other.known_remotes
            if checkout.remote is None or checkout.remote not in remotes:
                assert not seen & other.facts
            elif other.known_remotes == {checkout.remote}:
                assert other.facts <= seen


TestCheckouts = Checkouts.TestCase
TestCheckouts.settings = settings(
    max_examples=100 if os.environ.get("STRESS") == "1" else 10,
    derandomize=True,
    deadline=None,
    database=None,
    stateful_step_count=30,
    suppress_health_check=list(HealthCheck),
)
