"""A verdict on the page applies only to the revision and the project that the page showed."""

from urllib.parse import urljoin

from playwright.sync_api import expect
from support.library import texts

import afterword

CHANGED = "has changed since it was shown"


def toast(page):
    return page.locator("#toast span")


def test_a_half_typed_edit_is_not_approved_after_back(visit, library, agent):
    first, *_ = (agent.suggest(f"Runner {n} builds branch {n * 7}") for n in range(3))
    page = visit()
    for number in range(2):
        page.keyboard.press("e")
        page.keyboard.insert_text(" half typ")
        page.get_by_role("link", name="Memories").click()
        expect(page.get_by_role("heading", name="Memories", exact=True)).to_be_visible()
        if not number:
            # Another card takes its place.
            library.reject(first.id)
        page.go_back()
        page.locator(".case").first.get_by_role("button", name="Keep").click()
        expect(toast(page)).to_have_text("Kept")
    assert texts(library.memories()) == ["Runner 1 builds branch 7", "Runner 2 builds branch 14"]


def test_what_changed_meanwhile_is_shown_and_not_decided(visit, library, agent):
    target = library.remember("Backups are kept for 14 days")
    agent.forget(target.id)
    note = agent.remember("Staging listens on port 8443")
    library.remember("Staging listens on port 9443")
    page = visit()
    library.update(target.id, text="Backups are kept for a year, by law")
    page.get_by_role("button", name="Remove the memory").click()
    expect(toast(page)).to_contain_text(CHANGED)
    expect(page.locator(".case")).to_contain_text("by law")
    for view, button, port in (("notes", "Remove", 1), ("doubts", "Keep the newer", 2)):
        page.goto(urljoin(page.url, f"review?tab={view}"))
        expect(page.locator("[data-card]")).to_have_count(1)
        agent.update(note.id, text=f"Staging listens on port 700{port}")
        page.get_by_role("button", name=button).click()
        expect(toast(page)).to_contain_text(CHANGED)
        expect(page.locator("[data-card]")).to_contain_text(f"700{port}")
    assert [x.trust for x in library.memories()] == ["confirmed", "agent", "confirmed"]


def test_three_values_are_settled_one_after_another_in_two_tabs(visit, library, monkeypatch):
    monkeypatch.setattr("afterword.api.truth._COMPARED_AT_ONCE", 1)
    library.remember("Staging listens on port 7443", kind="rule")
    for port in (8443, 9443):
        library.remember(f"Staging listens on port {port}")
    page = visit("review?tab=doubts")
    page.get_by_role("link", name="The search has ended").click()
    page.wait_for_load_state()
    other = page.context.new_page()
    other.goto(page.url)
    for tab in (page, other):
        expect(tab.locator(".doubt")).to_have_count(3)
    page.get_by_role("button", name="Keep the newer").first.dblclick()
    expect(page.locator(".doubt")).to_have_count(1)
    expect(page.locator(".doubt")).to_contain_text("It becomes a rule")
    page.get_by_role("button", name="Keep the newer").click()
    expect(page.get_by_text("Nothing is in doubt")).to_be_visible()
    other.get_by_role("button", name="Keep the older").first.click()
    expect(toast(other)).to_contain_text(CHANGED)
    expect(other.get_by_text("Nothing is in doubt")).to_be_visible()
    assert [(x.text, x.kind) for x in library.memories()] == [
        ("Staging listens on port 9443", "rule")
    ]


def test_a_relative_path_is_never_another_projects_folder(visit, library, project, tmp_path):
    (project / "docs").mkdir()
    (tmp_path / "other").mkdir()
    library.remember("Anything")
    with afterword.open(tmp_path / "other") as other:
        other.remember("Something else")
        page = visit("project")
        here = page.url
        page.goto(urljoin(here, f"../{other.projects.listing().current}/project"))
        for field in ("[name=path]", "[name=other]"):
            page.locator(field).fill("docs")
            with page.expect_response(lambda x: x.request.method == "POST") as answer:
                page.keyboard.press("Enter")
            assert "Give the full path" in answer.value.json()["error"]
        page.goto(here)
        page.locator("[name=path]").fill("docs")
        page.keyboard.press("Enter")
        expect(toast(page)).to_have_text("Bound")
        assert other.sources.folders() == []
    assert [x.path for x in library.sources.folders()] == [str(project / "docs")]
