"""Later statements supersede earlier ones, and temporary ones expire."""

from datetime import timedelta

import pytest
from support.library import texts

from afterword.agent.jobs.embed import EmbedJob
from afterword.recall.excerpts import reversals
from afterword.recall.excerpts.reversal_job import refresh_reversals
from afterword.records import now

OLD = "The reports service talks to MySQL on the old cluster."
NEW = "Correction: we moved reports off MySQL, it's on Postgres now."
QUESTION = "which database does the reports service talk to"


@pytest.mark.parametrize("read_first", ["old", "new"])
def test_an_old_statement_never_comes_without_its_correction(lanes, past, read_first):
    for text in (OLD, NEW) if read_first == "old" else (NEW, OLD):
        past.session(text, days=20 if text == OLD else 5)
    recalled = past.recalled(QUESTION)
    assert "Postgres" in recalled
    assert "old cluster" not in recalled or recalled.index("Postgres") < recalled.index(
        "old cluster"
    )
    found = texts(past.library.recall(QUESTION))
    assert found.index(NEW) < found.index(OLD)


def test_with_room_for_one_it_is_the_correction(past, monkeypatch):
    past.session(OLD, days=20)
    past.session(NEW)
    monkeypatch.setenv("AFTERWORD_RECALL_LIMIT", "1")
    assert "old cluster" not in past.recalled(QUESTION)


def test_a_correction_that_names_no_subject_comes_first(lanes, past):
    past.session("The retry backoff is capped at 30 s", "make it 10", ("thx commit", "Committed."))
    found = texts(past.library.recall("retry backoff cap"))
    assert "make it 10" in found[0]
    assert "thx commit" not in found
    recalled = past.recalled("what is the retry backoff capped at?")
    assert "make it 10" in recalled


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            "Always use pnpm in this repo, never npm.",
            "Forget pnpm, from now on we use bun in this repo.",
        ),
        ("以后日志一律写中文。", "之前说的不算，以后日志一律改成英文。"),
    ],
)
def test_a_reversed_instruction_does_not_stand_alone(lanes, past, old, new):
    past.session(old, days=20)
    assert old in past.start()
    past.session(new)
    start = past.start()
    assert new in start
    assert old not in start or start.index(new) < start.index("see the later") < start.index(old)


@pytest.mark.parametrize(
    "words",
    [
        "The deploy freeze ends tomorrow, do not deploy until then.",
        "For now, always skip the browser tests when you deploy.",
        "明天之前不要部署到生产环境。",
    ],
)
def test_what_was_temporary_expires(past, words):
    past.session((words, "Understood, I will keep to that and say so before any deploy."), days=42)
    assert words not in past.start() + past.recalled("can I deploy to production? 部署到生产环境")
    assert past.library.pending() == []


def test_it_is_valid_until_then(past):
    past.session("For now, always skip the browser tests when you deploy.", days=1)
    assert "skip the browser tests" in past.start()


def test_a_later_contradiction_is_shown_beside_a_memory_and_goes_to_review(past):
    memory = past.library.remember("The staging gateway listens on port 8443")
    later = "The staging gateway listens on port 9443"
    past.host().turn(later)
    first, second = past.library.context("which port does the staging gateway listen on").hits
    assert (first.id, second.marks) == (memory.id, (f"may contradict {first.short_id}",))
    assert later in second.text
    (candidate,) = past.library.pending()
    assert (candidate.text, past.library.related_memories(candidate)[0].id) == (later, memory.id)


def test_a_memory_outranks_an_earlier_contradiction(past):
    past.session("The staging gateway listens on port 9443")
    past.library.remember("The staging gateway listens on port 8443")
    assert "9443" not in past.recalled("which port does the staging gateway listen on")


def test_a_rewound_turn_is_not_recalled(past):
    log = past.log()
    parent = log.turn("let's sort out the session cache", "Which store shall it use?")
    log.turn("We always use Memcached for the session cache.")
    log.parent = parent
    log.turn("Go with Valkey.")
    past.read(log)
    seen = past.start() + past.recalled("what do we use for the session cache")
    assert "Memcached" not in seen + "".join(texts(past.library.recall("session cache")))
    assert "Memcached" not in "".join(texts(past.library.pending()))


def test_rules_on_other_subjects_do_not_reverse_each_other(lanes, past):
    rules = [
        "From now on use two spaces for indentation, not tabs.",
        "From now on always use the NATS client for queues.",
        "From now on write commit messages in English.",
        "以后日志一律用 structlog，不要用 print。",
        "以后测试一律用 pytest，不要用 unittest。",
    ]
    for days, rule in enumerate(rules, 2):
        past.session(rule, days=days)
    start = past.start()
    assert all(rule in start for rule in rules)
    assert "see the later" not in start


@pytest.mark.parametrize(("days", "holds"), [(1, True), (40, False)])
def test_a_replys_tomorrow_expires_too(past, days, holds):
    reply = "The deploy freeze for the billing service ends tomorrow. Tags begin with rel-billing."
    past.session(("is there a deploy freeze for the billing service?", reply), days=days)
    shown = past.recalled("the billing service deploy freeze") + past.start()
    assert ("rel-billing" in shown, "ends tomorrow" in shown) == (True, holds)


def test_a_chinese_correction_of_a_memory_goes_to_review(past):
    past.library.remember("报表服务的数据库用 MySQL。")
    past.host().turn("更正：报表服务的数据库用 Postgres。")
    assert any("Postgres" in each.text for each in past.library.pending())


PNPM, BUN = "Always use pnpm in this repo, never npm.", "Forget pnpm, from now on we use bun here."


@pytest.fixture
def start_and_searches(past, monkeypatch):
    """Return the start context, and how many searches for a reversal it took."""
    searches, search = [], reversals.later_statements
    monkeypatch.setattr(reversals, "later_statements", lambda *x: searches.append(x) or search(*x))

    def start():
        searches.clear()
        return past.library.context_at("start").text, len(searches)

    return start


def store_reversals(past):
    runtime = past.library.workspace.runtime
    assert refresh_reversals(runtime.database, runtime.embedder())


def test_stored_reversals_spare_the_search_until_an_excerpt_changes(
    lanes, past, start_and_searches
):
    def check(*, is_reversed):
        searched, searches = start_and_searches()
        assert searches
        assert (PNPM in searched, "see the later" in searched) == (True, is_reversed)
        store_reversals(past)
        assert start_and_searches() == (searched, 0)

    past.session(PNPM, days=20)
    check(is_reversed=False)
    past.session(BUN)
    check(is_reversed=True)
    later = past.excerpts("instruction")[-1].evidence[0]
    past.library.forget(later)
    check(is_reversed=False)
    past.library.restore(later)
    check(is_reversed=True)
    past.library.purge(later)
    check(is_reversed=False)


def test_stored_reversals_end_when_a_later_excerpt_expires(past, start_and_searches, monkeypatch):
    past.session(PNPM, days=20)
    past.session("For now, always use bun in this repo instead of pnpm.", days=1)
    store_reversals(past)
    assert start_and_searches()[1] == 0
    later = now() + timedelta(days=60)
    monkeypatch.setattr("afterword.store.history.reversal_links.now", lambda: later)
    assert start_and_searches()[1]


def test_an_engine_that_ends_at_once_still_stores_the_reversals(past, start_and_searches):
    past.session(PNPM)
    job = EmbedJob(past.library.workspace.runtime.locations)
    job.use(None)
    job.stop()
    start, searches = start_and_searches()
    assert (PNPM in start, searches) == (True, 0)
