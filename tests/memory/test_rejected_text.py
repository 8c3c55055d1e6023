"""Text that the person rejected stays blocked, and no action changes more than it says."""

import pytest
from support.library import import_rows, stored, texts

import afterword
from afterword.errors import Outdated, Refused
from afterword.text.normalized_text import normalize_text

SAID = "Always deploy the café service on Fridays."
WORDINGS = [
    SAID,
    "always deploy the café service on fridays",
    "ALWAYS  deploy the cafe\u0301 service,\non Fridays!",
    "- **Always** deploy the `café` service on [Fridays](https://example.com)",
    "Ａｌｗａｙｓ deploy the café ser\u200bvice on Fridays。",
    f"Note: {SAID}",
    f"The team is small. {SAID}",
]
VERDICTS = {
    "reject a note": lambda person, agent: person.reject(agent.remember(SAID).id),
    "reject a rule": lambda person, agent: person.reject(agent.remember(SAID, kind="rule").id),
    "forget": lambda person, agent: person.forget(person.remember(SAID).id),
    "purge": lambda person, agent: person.purge(person.remember(SAID).id),
    "edit out": lambda person, agent: person.update(
        person.remember(f"Builds take an hour. {SAID}").id, text="Builds take an hour."
    ),
    "merge out": lambda person, agent: person.approve_as_one(
        {agent.suggest(x).id: None for x in (SAID, "Builds take an hour.")}, "Builds take an hour."
    ),
    "keep another": lambda person, agent: person.truth.keep(
        person.remember("Never ship before a weekend.").id, over=person.remember(SAID).id
    ),
}


@pytest.fixture
def elsewhere(tmp_path):
    (tmp_path / "other").mkdir()
    with afterword.open(tmp_path / "other") as opened:
        yield opened


@pytest.mark.parametrize("verdict", VERDICTS)
def test_no_agent_or_import_brings_it_back_but_the_person_can(library, agent, verdict):
    VERDICTS[verdict](library, agent)
    note = agent.remember("Invoices are numbered by year.")
    before = library.memories()
    for text in WORDINGS:
        for write in (agent.remember, agent.suggest, lambda x: agent.remember(x, kind="rule")):
            with pytest.raises(Refused, match="rejected this before"):
                write(text)
        with pytest.raises(Refused, match="rejected this before"):
            agent.update(note.id, text=text)
    report = import_rows(library, *({"text": text} for text in WORDINGS))
    assert (report.imported, library.memories(), library.pending()) == (0, before, [])
    assert agent.remember("Never deploy the café service on Fridays.").status in ("stored", "held")
    assert library.remember(SAID).status == "stored"
    assert agent.remember(SAID).status == "duplicate"


@pytest.mark.parametrize(
    ("one", "other"),
    [("Wait 1.5 s", "Wait 15 s"), ("Use C#", "Use C"), ("Use C++", "Use C"), ("a < 5", "a > 5")],
)
def test_significant_symbols_make_a_different_text(one, other):
    assert normalize_text(one) != normalize_text(other)


def test_a_verdict_is_for_its_own_project_and_ends_with_undo(library, agent, elsewhere):
    library.reject(agent.suggest(SAID).id)
    assert import_rows(elsewhere, {"text": SAID}).imported == 1
    library.undo()
    assert agent.remember(WORDINGS[1]).status == "stored"


def test_an_agent_may_undo_its_own_forgetting_but_not_the_persons(library, agent):
    note = agent.remember(SAID)
    agent.forget(note.id)
    assert agent.restore(note.id).status == "restored"
    library.forget(note.id)
    assert (agent.restore(note.id).status, library.memories()) == ("pending", [])


def test_rejecting_a_change_is_no_verdict_on_the_text(library, agent):
    note = agent.remember(SAID)
    library.reject(agent.update(note.id, pinned=True).id)
    assert agent.update(note.id, text=f"{SAID} Ask Ada first.").status == "updated"


def test_a_copy_of_another_kind_goes_with_what_is_rejected(library, agent):
    rule = agent.remember(SAID, kind="rule")
    agent.remember(WORDINGS[1])
    library.reject(rule.id)
    assert library.memories() == []
    library.undo()
    assert (texts(library.memories()), texts(library.pending())) == ([WORDINGS[1]], [SAID])


def test_what_the_first_format_stored_still_counts(library, agent):
    library.reject(agent.remember(SAID).id)
    purged = "Keep the signing key in the blue drawer."
    with library.workspace.write() as txn:
        txn.tables.tombstones.add([(txn.tables.memories.fingerprint(purged), txn.view.project)])
    with library.workspace.runtime.database.write() as tables:
        tables.connection.execute("DELETE FROM rejections; DELETE FROM rejections_read")
    for text in (WORDINGS[1], purged, "keep the **signing key** in the blue drawer"):
        with pytest.raises(Refused, match="rejected this before"):
            agent.remember(text)


def test_text_that_a_merge_left_out_is_not_injected_from_history(past, agent):
    kept, dropped = "From now on, always use pnpm here.", "Never run the linter on generated files."
    past.session(kept)
    past.session(dropped)
    assert "generated files" in past.start()
    past.library.approve_as_one({x.id: x.revision for x in past.library.pending()}, kept)
    past.session(dropped.lower())
    assert "generated files" not in past.start() + past.recalled("run the linter on generated?")
    assert past.library.pending() == []
    with pytest.raises(Refused):
        agent.remember(dropped)


def test_a_restored_message_is_not_blocked_by_its_withdrawn_candidate(past):
    past.session("From now on, always use pnpm here.")
    (said,) = past.library.pending()[0].evidence
    past.library.forget(said)
    past.library.restore(said)
    assert "always use pnpm" in past.start()


def test_every_write_goes_by_the_revisions_shown(library, agent):
    one, other = agent.remember("Retries stop at 10 s").record, library.remember("Ada owns CI")
    agent.update(one.id, text="Retries never stop")
    truth = {"keep": lambda x: library.truth.keep(x, over=other.id)}
    truth["both"] = lambda x: library.truth.keep_both(other.id, x)
    for verdict in (library.approve, library.reject, library.forget, *truth.values()):
        with pytest.raises(Outdated), library.as_shown({one.id: one.revision}):
            verdict(one.id)
    assert [x.trust for x in library.memories()] == ["agent", "confirmed"]


def test_saying_a_rule_again_takes_nothing_from_it(library):
    rule = library.remember(SAID, kind="rule", tags=["release"], pinned=True)
    again = library.remember(SAID, kind="fact", tags="", personal=False, pinned=False)
    assert (again.record, again.note) == (
        rule.record,
        "It stays a pinned project rule. Edit it to change that.",
    )
    assert library.remember(SAID, tags=["ops"]).record.tags == ("release", "ops")


def test_saying_a_personal_memory_in_a_project_does_not_pin_it_everywhere(library):
    personal = library.remember(SAID, personal=True)
    assert library.remember(SAID, pinned=True).record == personal.record


@pytest.mark.parametrize("how", ["keep", "merge", "supersede", "approve"])
def test_what_replaces_a_pinned_rule_is_one_too(library, agent, how):
    steering, new = {"kind": "rule", "pinned": True, "tags": ["node"]}, "Build with Node 22."
    if how == "merge":
        waiting = agent.suggest("Build with Node 18.", **steering)
        library.approve(waiting.id, into=library.remember("Use Node.").id, text=new)
    else:
        old = library.remember("Build with Node 18.", **steering).id
        if how == "keep":
            library.truth.keep(library.remember(new).id, over=old)
        elif how == "supersede":
            assert "becomes a rule" in library.remember(new, supersedes=old).note
        else:
            proposal = agent.remember(new, supersedes=old).record
            assert "becomes pinned" in library.effect_of(proposal)
            library.approve(proposal.id)
    assert [(x.text, x.kind, x.pinned, x.tags) for x in library.memories()] == [
        (new, "rule", True, ("node",))
    ]


def test_a_personal_proposal_is_not_merged_into_one_project(library, agent):
    waiting = agent.suggest("Answer briefly.", personal=True)
    with pytest.raises(Refused, match="all projects"):
        library.approve(waiting.id, into=library.remember("Answers are short.").id)


@pytest.mark.parametrize("how", ["keep", "supersede"])
def test_a_projects_memory_overrides_a_personal_rule_only_there(library, elsewhere, tmp_path, how):
    tabs, spaces = "Always indent with tabs.", "Always indent with spaces."
    rule = library.remember(tabs, kind="rule", personal=True)
    kept = library.remember(spaces, supersedes=rule.id if how == "supersede" else None)
    if how == "keep":
        library.truth.keep(kept.id, over=rule.id)
    assert texts(library.context("how do I indent this file?").hits) == [spaces]
    assert texts(elsewhere.context("how do I indent this file?").hits) == [tabs]
    assert (stored(library, rule), library.truth.contradictions()) == (rule.record, [])
    library.export_file(tmp_path / "all.jsonl")
    with afterword.open(library.workspace.cwd, home=tmp_path / "second") as second:
        second.import_file(tmp_path / "all.jsonl")
        assert texts(second.recall("indent")) == [spaces]
    library.forget(kept.id)
    assert texts(library.recall("indent")) == [tabs]


@pytest.mark.parametrize(
    ("title", "old", "new", "stays"),
    [
        ("Node 18 only", "We build with Node 18.", "We build with Node 22.", False),
        ("Redis queue", "Jobs wait in Redis.", "Jobs wait in Valkey.", False),
        ("Friday deploys", "Deploy on Fridays.", "Never deploy on Fridays.", False),
        ("Node version", "We build with Node 18.", "We build with Node 22.", True),
        ("Node 18 only", "We build with Node 18.", "We build with Node 18. Ada decided.", True),
    ],
)
def test_a_title_does_not_outlive_what_it_says(library, title, old, new, stays):
    memory = library.update(library.remember(old, title=title).id, text=new).record
    assert (memory.title == title) == stays


def test_another_value_is_a_contradiction_and_comes_first(library, agent):
    old = "The payments client retries with exponential backoff, capped at 10 s."
    new = "Retry backoff in the payments client is capped at 20 s now, after the outage."
    for text in (old, new):
        agent.remember(text)
        agent.release_holds()
    assert [(x.older.text, x.newer.text) for x in library.truth.contradictions()] == [(old, new)]
    assert texts(library.recall("exponential backoff of the payments client")) == [new, old]


def test_only_a_note_that_disagrees_is_marked_as_a_conflict(library, agent):
    library.remember("The upload timeout of the gateway is 60 seconds.")
    agent.suggest("Ada set the upload timeout of the gateway to 1 minute, for slow phones.")
    agent.suggest("The upload timeout of the gateway is 2 minutes.")
    marked = [(len(x.rivals), len(x.similar)) for x in library.browse.queue().items]
    assert marked == [(0, 1), (1, 0)]
