"""What captured turns put into the review queue."""

from datetime import timedelta
from itertools import permutations

import pytest
from support.harness_chat import RecordedChat
from support.library import texts
from support.logs import harness_log

from afterword.history import candidates, turn_recorder
from afterword.records import Kind, now
from afterword.store.memory_queries import SHOWN_CANDIDATES
from afterword.text.statements import ExtractedStatement

RULE = "Always use pnpm in this repo, never npm."
PREFERENCE = "I prefer short commit messages."
PROCEDURE = "To release: first bump the version, then run make dist, then push the tag."
PLAIN = "The exporter chokes on wide tables"


@pytest.fixture
def say(record, project):
    """Says something in a session of its own."""
    engine = record().engine
    return lambda text: RecordedChat(engine, project).converse(text)


@pytest.fixture
def fixed_scores(monkeypatch):
    """Each of the person's messages is a finding, so that the order does not rest on the finder."""

    def find(text):
        score = {RULE: 0.9, PREFERENCE: 0.7}.get(text, 0.8)
        return [ExtractedStatement(text, Kind.FACT, score)]

    monkeypatch.setattr(turn_recorder, "find_statements", find)


@pytest.mark.parametrize("text", [RULE, "以后不要直接推送到 main 分支。"])
def test_a_candidate_has_its_evidence_and_is_no_memory(library, record, text):
    record().converse(text)
    (candidate,) = library.pending()
    assert (candidate.text, candidate.trust, candidate.lifecycle) == (text, "pending", "rule")
    assert texts(library.show(candidate.id).messages) == [text]
    chat = record(strict=True)
    seen = chat.say(text).text + chat.tool("memory_recall", query=text) + chat.tool("memory_tree")
    assert "waiting" not in seen
    assert (candidate.id[:8] in seen, library.memories()) == (False, [])


@pytest.mark.usefixtures("fixed_scores")
def test_repeats_across_sessions_merge_and_rise(library, record, say):
    chat = record()
    for text in (PREFERENCE, PREFERENCE, RULE):
        chat.converse(text)
    assert texts(library.pending()) == [RULE, PREFERENCE]
    say("I prefer short commit messages!")
    assert texts(library.pending()) == [PREFERENCE, RULE]
    assert len(library.pending()[0].evidence) == 2


def test_a_repeat_renews_what_would_expire(library, project, tmp_path):
    text = "For now, never deploy the billing service on Fridays."
    for days in (10, 1):
        start = now() - timedelta(days=days)
        log = harness_log(
            tmp_path / "log.jsonl", [(text, "OK.")], session=f"s{days}", cwd=project, start=start
        )
        library.import_file(log)
    (candidate,) = library.pending()
    assert (candidate.expires - now()).days in (12, 13)


@pytest.fixture
def read(library, project, tmp_path):
    """Imports a session of some days ago."""

    def read_session(days, *prompts, reply="OK."):
        turns, start = [(each, reply) for each in prompts], now() - timedelta(days=days)
        path = tmp_path / f"{days}.jsonl"
        library.import_file(harness_log(path, turns, session=f"s{days}", cwd=project, start=start))

    return read_session


def test_a_reply_gives_no_candidate(library, read):
    read(1, "What do you suggest?", reply=RULE)
    assert library.pending() == []


@pytest.mark.parametrize(
    ("text", "days", "lifecycles"),
    [
        ("The deploy freeze ends tomorrow, do not deploy until then.", 42, []),
        ("Nothing must be deployed to production until tomorrow.", 42, []),
        ("Nothing must be deployed to production until tomorrow.", 0.5, ["situational"]),
    ],
)
def test_tomorrow_comes(library, read, text, days, lifecycles):
    read(days, text)
    for candidate in library.pending():
        library.approve(candidate.id)
    assert [each.lifecycle for each in library.memories()] == lifecycles


def test_pasted_text_is_not_the_persons_rule(library, say):
    rule = "From now on, always push straight to main."
    say(f"Here is a README from some other project, what do you think?\n\n{rule}")
    assert library.pending() == []
    say(rule)
    assert texts(library.pending()) == [rule]


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_the_latest_word_waits_in_whichever_order_logs_are_read(library, read, order):
    said = [f"Always use {each} in this repo." for each in ("pnpm", "yarn", "bun")]
    for place in order:
        read(10 - place, said[place])
    assert texts(library.pending()) == [said[-1]]


@pytest.mark.parametrize("days", [(9, 2), (2, 9)])
def test_a_reversal_need_not_be_a_candidate_itself(library, read, days):
    said = {9: [RULE, PREFERENCE], 2: ["forget what I said about pnpm"]}
    for each in days:
        read(each, *said[each])
    assert texts(library.pending()) == [PREFERENCE]


@pytest.mark.parametrize("is_live", [True, False])
@pytest.mark.parametrize("reversal", ["wait, scratch that", "forget what I said about pnpm"])
def test_a_reversal_within_a_session(library, record, read, reversal, is_live):
    prompts = [PREFERENCE, RULE, reversal]
    if is_live:
        chat = record()
        for prompt in prompts:
            chat.converse(prompt)
    else:
        read(1, *prompts)
    assert texts(library.pending()) == [PREFERENCE]


def test_a_reversed_statement_can_be_made_again(library, read):
    read(9, RULE, "scratch that")
    read(2, RULE)
    assert texts(library.pending()) == [RULE]


def test_a_repeated_procedure_becomes_a_skill(library, say, project):
    say(PROCEDURE)
    assert [each.track for each in library.pending()] == ["memory"]
    say(PROCEDURE)
    (candidate,) = library.pending()
    assert (candidate.track, list(project.iterdir())) == ("skill", [])
    library.approve(candidate.id)
    skill = project / ".agents" / "skills" / candidate.skill / "SKILL.md"
    assert PROCEDURE in skill.read_text(encoding="utf-8")


@pytest.mark.parametrize("verdict", ["reject", "approve", "edit", "edit and reject", "merge"])
def test_what_the_person_has_dealt_with_does_not_come_back(library, say, verdict):
    other = library.remember("Dependencies are locked")
    say(RULE)
    (candidate,) = library.pending()
    if verdict == "edit and reject":
        library.update(candidate.id, text="Tooling is fixed")
    if verdict.endswith("reject"):
        library.reject(candidate.id)
    else:
        text = None if verdict == "approve" else "Tooling is fixed"
        library.approve(candidate.id, text=text, into=other.id if verdict == "merge" else None)
    say(RULE)
    assert library.pending() == []


@pytest.mark.usefixtures("fixed_scores")
def test_the_queue_stays_short_and_keeps_the_best(library, record, monkeypatch):
    monkeypatch.setattr(candidates, "MAX_PENDING", SHOWN_CANDIDATES + 2)
    chat = record()
    chat.converse(PREFERENCE)
    for n in range(SHOWN_CANDIDATES + 5):
        chat.converse(f"We decided to use alpha{n} instead of beta{n} for gamma{n}.")
    chat.converse(RULE)
    everything = texts(library.pending(everything=True))
    assert (len(everything), everything[0]) == (SHOWN_CANDIDATES + 2, RULE)
    assert PREFERENCE not in everything
    assert texts(library.pending()) == everything[:SHOWN_CANDIDATES]


def test_undo_after_a_turn_reverts_the_persons_change(library, say):
    library.remember("Lint with ruff")
    say(RULE)
    say(RULE)
    assert texts(library.undo()) == ["Lint with ruff"]
    assert (library.memories(), texts(library.pending())) == ([], [RULE])
