"""Where an agent asks to remove a memory, keep and remove are about that memory."""

import re

import pytest
from support.cli import run
from support.library import texts

from afterword.agent import activity

FACT = "Staging listens on port 8443"


@pytest.fixture
def asked(library, agent):
    return agent.forget(library.remember(FACT).id)


@pytest.mark.parametrize(
    ("typed", "left"), [("k", [FACT]), ("reject", [FACT]), ("r", []), ("approve", [])]
)
def test_the_keys_of_review(library, agent, asked, typed, left):
    assert run("review", stdin=f"{typed}\n".encode(), tty=True).code == 0
    assert (texts(agent.recall("staging")), library.pending()) == (left, [])


@pytest.mark.parametrize(("label", "left"), [("Keep", [FACT]), ("Remove", [])])
def test_the_commands_that_are_suggested(library, agent, asked, label, left):
    screens = run("review", "list").out, run("show", asked.id).out
    [listed], [shown] = (re.findall(rf"{label}: +afterword (.*)", x) for x in screens)
    assert listed == shown and run(*listed.split()).code == 0
    assert (texts(agent.recall("staging")), library.pending()) == (left, [])


def test_forgetting_the_request_says_that_the_memory_stays(library, asked):
    assert "The memory itself stays" in run("forget", asked.id).out
    assert texts(library.memories()) == [FACT]


def test_the_line_in_a_host_says_that_the_memory_is_in_use(library, asked):
    [hit] = library.describe([asked.record])
    line = activity.written(asked, hit).text
    assert line == f'Memory: still in use until you agree to remove it: "{FACT}"'
    assert activity.written(library.forget(asked.id), hit).label == "not removed:"
