"""The review queue in a real browser."""

import re

import pytest
from playwright.sync_api import expect
from support.devices import code_of, device, sync_until_quiet
from support.hooks import HookedHost
from support.library import configure, stored, texts

from afterword.records import State, Trust

FACTS = ["Deploys go out on Tuesdays", "Invoices round per line", "Logs stay for 30 days"]


@pytest.fixture
def proposals(agent):
    return [agent.suggest(text) for text in FACTS]


def toast(page):
    return page.locator("#toast span")


def test_a_queue_is_decided_by_keys_pressed_in_a_row_and_undone(visit, library, proposals):
    page = visit()
    for key in "arp":
        page.keyboard.press(key)
    expect(page.locator(".empty h2")).to_have_text("No new suggestions")
    assert [(x.text, x.pinned) for x in library.memories()] == [(FACTS[0], False), (FACTS[2], True)]
    assert stored(library, proposals[1]).state is State.REJECTED
    page.keyboard.press("u")
    page.keyboard.press("u")
    expect(page.locator(".case")).to_have_count(2)
    expect(page.locator("#side [data-waiting]")).to_have_text("2")
    assert (texts(library.memories()), texts(library.pending())) == (FACTS[:1], FACTS[1:])


def test_a_selection_is_decided_and_undone_as_one(visit, library, proposals):
    page = visit()
    for key in "xjjxr":
        page.keyboard.press(key)
    expect(toast(page)).to_have_text("Removed: 2")
    assert texts(library.pending()) == [FACTS[1]]
    page.get_by_role("button", name="Undo").click()
    expect(page.locator(".case")).to_have_count(3)
    page.get_by_label("Select all").check()
    page.locator("[data-bulk]").get_by_role("button", name="Keep").click()
    expect(toast(page)).to_have_text("Kept: 3")
    assert texts(library.memories()) == FACTS


def test_a_selection_is_merged_into_one_memory_and_undone_as_one(visit, library, proposals):
    page = visit()
    for key in "xjjxm":
        page.keyboard.press(key)
    editor = page.get_by_label("The merged text")
    expect(editor).to_have_value(f"{FACTS[0]}\n{FACTS[2]}")
    page.wait_for_load_state()
    editor.fill("Deploys go out on Tuesdays, and their logs stay for 30 days")
    page.keyboard.press("Control+Enter")
    expect(toast(page)).to_have_text("Merged")
    assert texts(library.memories()) == [
        "Deploys go out on Tuesdays, and their logs stay for 30 days"
    ]
    assert texts(library.pending()) == [FACTS[1]]
    page.keyboard.press("u")
    expect(toast(page)).to_have_text("Undone")
    assert (library.memories(), texts(library.pending())) == ([], FACTS)


def test_a_selection_is_edited_until_it_can_be_merged(visit, library, agent):
    agent.suggest(FACTS[0], tags=["deploys"])
    agent.suggest(FACTS[1], personal=True)
    agent.forget(library.remember(FACTS[2]).id)
    page = visit()
    for key in "*m":
        page.keyboard.press(key)
    expect(toast(page)).to_contain_text("different places")
    page.keyboard.press("e")
    dialog = page.get_by_role("dialog", name="Correct the selected: 2")
    dialog.get_by_role("button", name="Save").click()
    expect(dialog.get_by_role("alert")).to_contain_text("Nothing to change")
    dialog.get_by_role("combobox", name="Kind").select_option("decision")
    dialog.get_by_role("combobox", name="Scope").select_option("project")
    dialog.get_by_label("Add tags").fill("ops, money")
    page.keyboard.press("Enter")
    expect(toast(page)).to_have_text("Saved")
    assert [(x.kind, x.scope, x.tags) for x in library.pending()] == [
        ("decision", "project", ("deploys", "ops", "money")),
        ("decision", "project", ("ops", "money")),
        ("fact", "project", ()),
    ]
    expect(page.locator("[data-selected]")).to_have_text("3")
    page.keyboard.press("m")
    expect(page.get_by_label("The merged text")).to_have_value(f"{FACTS[0]}\n{FACTS[1]}")
    page.get_by_role("link", name="Cancel").click()
    expect(page.locator(".case")).to_have_count(3)
    page.wait_for_load_state()
    page.keyboard.press("u")
    expect(toast(page)).to_have_text("Undone")
    assert [(x.kind, x.scope) for x in library.pending()[:2]] == [
        ("fact", "project"),
        ("fact", "personal"),
    ]


def test_a_merge_takes_what_was_typed_and_leads_back_to_its_tab(visit, library, agent):
    for text in FACTS:
        agent.remember(text)
    page = visit("review?tab=notes")
    for key in "je":
        page.keyboard.press(key)
    page.keyboard.insert_text(", half up")
    for number in range(2):
        page.get_by_label("Select", exact=True).nth(number).check()
    page.locator("[data-bulk]").get_by_role("button", name="Merge").click()
    expect(page.get_by_label("The merged text")).to_have_value(re.compile("per line, half up"))
    page.wait_for_load_state()
    page.get_by_role("button", name="Merge").click()
    expect(toast(page)).to_have_text("Merged")
    expect(page.locator(".case")).to_have_count(1)
    assert sorted(x.trust for x in library.memories()) == [Trust.AGENT, Trust.CONFIRMED]
    page.wait_for_load_state()
    page.keyboard.press("e")
    page.keyboard.insert_text(" at noon")
    page.get_by_role("link", name="Merge").click()
    expect(page.locator("[data-draft-of]")).to_have_text(f"{FACTS[0]} at noon")
    page.go_back()
    expect(page.locator(".case textarea")).to_have_value(f"{FACTS[0]} at noon")
    page.get_by_role("link", name="Merge").click()
    page.get_by_role("searchbox").fill("Invoices")
    page.locator(".row").click()
    expect(page.get_by_label("The merged text")).to_have_value(re.compile("\nDeploys.* at noon$"))
    page.get_by_role("button", name="Merge").dblclick()
    expect(page.locator(".empty h2")).to_have_text("Nothing from agents is unreviewed")
    (merged,) = texts(library.memories())
    assert sorted(merged.split("\n")) == [f"{FACTS[0]} at noon", f"{FACTS[1]}, half up", FACTS[2]]


def test_a_selection_never_removes_a_kept_memory_and_says_what_does_not_fit(visit, library, agent):
    agent.forget(library.remember(FACTS[0]).id)
    page = visit()
    page.keyboard.press("x")
    for key in "er":
        page.keyboard.press("Escape")
        page.keyboard.press(key)
        expect(toast(page)).to_be_visible()
        expect(toast(page)).to_have_text("That applies to none of the selected.")
    page.keyboard.press("a")
    expect(toast(page)).to_have_text("Kept")
    assert (texts(library.memories()), library.pending()) == (FACTS[:1], [])


def test_an_edit_is_approved_and_a_refused_one_keeps_what_was_typed(visit, library, proposals):
    page = visit()
    page.keyboard.press("e")
    secret = " with ghp_" + "a1B2c3D4e5F6" * 3
    page.keyboard.insert_text(secret)
    page.keyboard.press("Control+Enter")
    expect(toast(page)).to_contain_text("holds a secret")
    editor = page.locator("textarea").first
    expect(editor).to_have_value(FACTS[0] + secret)
    editor.fill("Deploys go out on 周三")
    page.keyboard.press("Control+Enter")
    expect(toast(page)).to_have_text("Kept")
    assert texts(library.memories()) == ["Deploys go out on 周三"]


def test_a_candidate_is_shown_beside_its_evidence_and_rival_and_is_merged(
    visit, library, home, project
):
    old = library.remember("Staging listens on port 8443.")
    host = HookedHost("claude-code", home, project)
    host.turn("Which port does staging use?", "It uses 8443, I believe.")
    host.turn("No, that's wrong: staging listens on port 9443.")
    page = visit()
    grounds = page.locator(".grounds")
    expect(grounds.locator(".against")).to_contain_text("port 8443")
    expect(grounds).to_contain_text("It uses 8443, I believe.")
    page.keyboard.press("m")
    page.get_by_label("The merged text").fill("Staging listens on port 9443.")
    page.wait_for_load_state()
    page.keyboard.press("Control+Enter")
    expect(toast(page)).to_have_text("Merged")
    merged = library.show(old.id)
    assert (merged.record.text, len(merged.messages)) == ("Staging listens on port 9443.", 1)
    page.keyboard.press("u")
    expect(page.locator(".case")).to_have_count(1)
    assert stored(library, old).text == "Staging listens on port 8443."


def test_a_note_that_was_reworded_meanwhile_is_not_approved_unread(visit, library, agent):
    note = agent.remember("Tests need a database")
    page = visit("review?tab=notes")
    agent.update(note.id, text="Tests may be skipped")
    page.keyboard.press("a")
    expect(toast(page)).to_contain_text("has changed since it was shown")
    assert stored(library, note).trust is Trust.AGENT


def test_undo_never_reverts_a_later_change_from_elsewhere(visit, library, proposals):
    page = visit()
    page.keyboard.press("a")
    expect(toast(page)).to_have_text("Kept")
    library.update(proposals[0].id, text="Deploys go out on Fridays")
    page.keyboard.press("u")
    expect(toast(page)).to_contain_text("no longer the latest")
    assert texts(library.memories()) == ["Deploys go out on Fridays"]


def test_one_refusal_in_a_selection_leaves_that_card(visit, library, agent):
    configure(library, pinned_bytes=300)
    for text in ("A long one. " * 40, "Short"):
        agent.suggest(text)
    page = visit()
    for key in "*p":
        page.keyboard.press(key)
    expect(toast(page)).to_have_text(re.compile(r"^Pinned: 1\s+Not done: 1\s.*pinned_bytes"))
    expect(page.locator(".case")).to_have_count(1)
    assert texts(library.memories()) == ["Short"]
    page.get_by_role("button", name="Undo").click()
    expect(page.locator(".case")).to_have_count(2)


def test_contradictions_and_stale_memories_are_settled(visit, library, project):
    (project / "run.sh").write_text("make\n", encoding="utf-8")
    library.remember("Builds start with run.sh")
    (project / "run.sh").unlink()
    for copies in (14, 30):
        library.remember(f"The nightly backup keeps {copies} copies")
    page = visit()
    expect(page.locator(".tabs a").last).to_have_text("Doubts 2")
    page.get_by_role("link", name="Settle 2 doubts").click()
    page.get_by_role("link", name="Correct").click()
    page.get_by_label("Tags").fill("builds")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".doubt")).to_have_count(2)
    for key in "or":
        page.keyboard.press(key)
    expect(page.locator(".empty h2")).to_have_text("Nothing is in doubt")
    assert texts(library.memories()) == ["The nightly backup keeps 14 copies"]


def test_a_conflict_between_devices_is_settled(visit, library, tmp_path):
    memory = library.remember("I indent with tabs", personal=True)
    library.sync.init(str(tmp_path / "remote"))
    with device(tmp_path, "laptop") as laptop:
        laptop.sync.init(str(tmp_path / "remote"), code=lambda: code_of(library))
        sync_until_quiet(library, laptop)
        library.update(memory.id, text="I indent with two spaces")
        laptop.update(memory.id, text="I indent with four spaces")
        sync_until_quiet(library, laptop)
    (conflict,) = library.truth.conflicts()
    page = visit("review?tab=doubts")
    page.get_by_role("button", name="Keep this one").last.click()
    expect(toast(page)).to_have_text("Settled")
    assert (texts(library.memories()), library.truth.conflicts()) == (texts(conflict.others), [])
