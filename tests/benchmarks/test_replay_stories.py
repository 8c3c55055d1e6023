"""A short story through the real installed hooks, and the scores' arithmetic."""

import pytest

from benchmarks import report, sandbox
from benchmarks.replay import stories
from benchmarks.replay.scoring import SessionScore, summary, tokens
from benchmarks.replay.story import Story
from benchmarks.sandbox import BenchmarkError
from benchmarks.targets import CROWDED, HELD_OUT

FACTS = [
    {"id": "port", "regex": "port 8443"},
    {"id": "squash", "regex": "never squash"},
    {"id": "limit", "regex": "2 MB"},
    {"id": "never_said", "regex": "thursdays"},
    {"id": "old_cap", "regex": "30 s", "replaced_by": "new_cap"},
    {"id": "new_cap", "regex": r'"capped".at 10 s'},
]


def turn(prompt, reply="Done.", need=None, kind=None, tools=()):
    return {"prompt": prompt, "reply": reply, "need": need, "kind": kind, "tools": tools}


def session(day, start_need, *turns):
    return {"day": day, "branch": "main", "start_need": start_need, "turns": turns}


def new_score():
    return SessionScore({fact["id"]: fact for fact in FACTS})


@pytest.mark.usefixtures("models_dir")
def test_a_short_story_is_scored_by_what_the_installed_hooks_inject(tmp_path, home):
    edit = {"name": "Edit", "input": {"file_path": "site/menu.css"}, "output": "ok"}
    edit |= {"is_error": False}
    sessions = [
        session(
            0,
            None,
            turn("Make the menu wider", tools=[edit]),
            turn("From now on, never squash commits in this repo."),
            turn("why do uploads fail?", "The proxy rejects them, because its limit is 2 MB."),
        ),
        session(1, [], turn("remember: the staging gateway listens on port 8443", need=[])),
        session(
            2,
            [],
            turn("Which port does the staging gateway listen on?", need=["port"], kind="direct"),
            turn("On which day are releases cut?", need=["never_said"], kind="unknown"),
            turn("tidy the branch", need=["squash"], kind="standing"),
            turn("uploads fail at the proxy again", need=["limit"], kind="cause"),
            turn("thanks", need=[]),
        ),
    ]
    sandbox.write_records(tmp_path / "sessions.jsonl", sessions)
    sandbox.write_records(tmp_path / "facts.jsonl", FACTS)

    figures = stories.measure_group([Story.read(tmp_path)])

    assert figures["kinds"] == {
        "cause": [1, 1],
        "direct": [1, 1],
        "standing": [1, 1],
        "unknown": [0, 1],
    }
    assert (figures["delivered"], figures["silent"], figures["stale"]) == ([3, 4], [1, 1], [0, 2])
    assert 0 < figures["mean_tokens"] <= figures["most_tokens"] < 500
    assert figures["faults"] == 0
    assert list(home.iterdir()) == []


def test_a_need_is_delivered_if_all_of_it_came_by_then():
    score = new_score()
    score.moment("", ["port"], "early")
    score.moment("On PORT 8443", [], "quiet")
    score.moment("", ["port"], "late")
    score.moment("", ["port", "never_said"], "half")
    assert score.needs == [("early", False), ("late", True), ("half", False)]


def test_a_reversed_fact_is_stale_until_its_replacement_comes_even_if_escaped():
    score = new_score()
    score.moment("capped at 30 s", None, "prompt")
    assert score.is_stale
    score.moment(r'"it is \"capped\"\nat 10 s"', None, "prompt")
    assert not score.is_stale


def test_a_token_is_four_ascii_characters_or_one_other():
    assert tokens("port 端口 ok") == 4


def test_the_table_marks_missed_targets():
    found, missed = new_score(), new_score()
    found.moment("port 8443", ["port"], "direct")
    missed.moment("Memory: unavailable.", ["port"], "direct")
    table = report.stories({HELD_OUT: summary([found]), CROWDED: summary([found, missed])})
    assert "| held-out | Delivered, % | 100.0 | 1 of 1 | ≥ 75 |" in table
    assert "| Delivered, points below held-out | 50.0 |  | ≤ 10 **missed** |" in table
    assert "| held-out crowded | Hooks that failed | 1 |  | ≤ 0 **missed** |" in table
    assert "| direct | 1 of 1 | 1 of 2 |" in table


def test_a_folder_without_sessions_is_refused(tmp_path):
    with pytest.raises(BenchmarkError, match="is no story"):
        Story.read(tmp_path)


def test_held_out_stories_are_crowded_by_all_the_weeks_of_work(tmp_path, monkeypatch):
    def names(chosen, crowd, product):
        return ["".join(story.folder.name for story in each) for each in (chosen, crowd)]

    for path in ("fit/a", "stories/weeks/b", "held-out/c", "stories/decisions/d"):
        (tmp_path / path).mkdir(parents=True)
        sandbox.write_records(tmp_path / path / "sessions.jsonl", [session(0, None)])
    monkeypatch.setattr(stories, "OWN_FITTING", tmp_path / "fit")
    monkeypatch.setattr(stories, "OWN_HELD_OUT", tmp_path / "held-out")
    monkeypatch.setattr(stories, "measure_group", names)
    assert stories.measure(tmp_path) == {
        "fitting": ["ab", ""],
        "held-out": ["c", ""],
        "held-out crowded": ["c", "abc"],
        "decisions": ["d", ""],
    }
    assert "decisions" not in stories.measure(None)
