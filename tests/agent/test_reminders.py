"""When the model is asked to save before it finishes."""

import pytest
from support.harness_chat import ids_in


def work(chat):
    chat.say("Fix the build")
    chat.tool("memory_tree")


@pytest.mark.parametrize(
    ("options", "reminded"),
    [
        ({"ui": True}, [3, 6]),
        ({}, []),
        ({"interactive": True}, []),
        ({"ui": True, "interactive": False}, []),
        ({"ui": True, "remind_every": 0}, []),
        ({"remind_every": 2}, [2, 4, 6]),
        ({"remind_every": 1, "mode": "read-only"}, []),
        ({"remind_every": 1, "mode": "off"}, []),
    ],
)
def test_the_reminder_comes_every_few_turns(start, options, reminded):
    chat = start(**options)
    assert [turn for turn in range(1, 7) if work(chat) or chat.stopping()] == reminded


def test_it_comes_once_a_turn_and_contains_no_search(library, start):
    library.remember("Fix the build with make clean")
    chat = start(remind_every=1)
    work(chat)
    (reminder,) = chat.stopping()
    assert "memory_remember" in reminder.text
    assert "make clean" not in reminder.text
    assert chat.stopping() == []


def test_a_turn_without_tools_is_not_reminded(start):
    chat = start(remind_every=1)
    chat.say("Hello")
    assert chat.stopping() == []


def test_a_turn_that_stored_something_is_not_reminded(start):
    chat = start(remind_every=1)
    work(chat)
    chat.tool("memory_remember", text="Lint with ruff")
    assert chat.stopping() == []
    chat.say("remember: Fonts are in assets")
    chat.tool("memory_tree")
    assert chat.stopping() == []


def test_forgetting_and_refused_saves_store_nothing(start):
    chat = start(remind_every=1)
    stored = chat.command("/remember Lint with ruff")
    work(chat)
    chat.tool("memory_forget", id=ids_in(stored)[0])
    chat.tool("memory_remember", text=" ")
    assert chat.stopping().summaries == ["Memory: save check"]


@pytest.mark.parametrize(("every", "reminded"), [(0, []), (2, [2, 4])])
def test_goal_rounds_have_their_own_schedule(start, every, reminded):
    chat = start(remind_every=1, goal_remind_every=every, goal_recall="off")
    rounds = []
    for number in range(1, 6):
        chat.goal_round("Ship it", number)
        chat.tool("memory_tree")
        rounds += [number for _ in (*chat.stopping(), *chat.stopping())]
    assert rounds == reminded
