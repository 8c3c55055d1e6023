"""Fast input: nothing typed is lost, and no card is decided or skipped unseen."""

from playwright.sync_api import expect
from support.library import texts


def toast(page):
    return page.locator("#toast span")


def suggest(agent, count):
    return [agent.suggest(f"Runner {n} builds branch {n * 7}") for n in range(count)]


def test_the_next_page_neither_skips_nor_repeats_and_back_leaves_no_bare_tick(visit, agent):
    suggest(agent, 13)
    page = visit()
    for key in "aaa":
        page.keyboard.press(key)
    expect(page.locator(".case")).to_have_count(7)
    page.get_by_role("link", name="Next").click()
    expect(page.locator("[data-reading]")).to_have_text(
        [f"Runner {n} builds branch {n * 7}" for n in (10, 11, 12)]
    )
    page.wait_for_load_state()
    page.keyboard.press("x")
    expect(page.locator("[data-selected]")).to_have_text("1")
    page.get_by_role("link", name="Previous").click()
    expect(page.locator(".case")).to_have_count(10)
    page.go_back()
    expect(page.locator(".case")).to_have_count(3)
    page.wait_for_load_state()
    is_ticked = page.get_by_label("Select", exact=True).first.is_checked()
    assert page.locator("[data-each=a]").is_visible() == is_ticked


def test_a_double_click_decides_one_card(visit, library, agent):
    suggest(agent, 3)
    page = visit()
    page.locator(".case").first.get_by_role("button", name="Remove").hover()
    for count in (1, 2):
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        expect(toast(page)).to_have_text("Removed")
    page.keyboard.press("u")
    expect(toast(page)).to_have_text("Undone")
    assert len(library.pending()) == 3


def test_typing_on_after_a_refused_edit_decides_no_other_card(visit, library, agent):
    suggest(agent, 3)
    page = visit()
    page.keyboard.press("e")
    page.keyboard.insert_text(" ghp_" + "a1B2c3D4e5F6" * 3)
    page.keyboard.press("Control+Enter")
    expect(toast(page)).to_contain_text("holds a secret")
    expect(page.locator("textarea").first).to_be_focused()


def test_an_undo_keeps_an_edit_in_another_card(visit, library, agent):
    suggest(agent, 3)
    page = visit()
    page.keyboard.press("r")
    expect(toast(page)).to_have_text("Removed")
    page.keyboard.press("e")
    page.keyboard.insert_text(" at night")
    page.get_by_role("button", name="Undo").click()
    expect(toast(page)).to_have_text("Undone")
    page.locator(".case").nth(1).get_by_role("button", name="Keep").click()
    expect(toast(page)).to_have_text("Kept")
    assert texts(library.memories()) == ["Runner 1 builds branch 7 at night"]


def test_another_button_keeps_what_is_in_the_editor(visit, library, project):
    (project / "run.sh").write_text("make\n", encoding="utf-8")
    memory = library.remember("Builds start with run.sh")
    (project / "run.sh").write_text("echo something else entirely\n" * 9, encoding="utf-8")
    page = visit(f"memory?id={memory.id}&edit=1")
    page.locator("textarea").fill("Builds start with run.sh, as root")
    page.get_by_role("button", name="It still holds").click()
    expect(toast(page)).to_have_text("Settled")
    page.get_by_role("button", name="Save").click()
    expect(toast(page)).to_have_text("Saved")
    assert texts(library.memories()) == ["Builds start with run.sh, as root"]


def test_budgets_are_typed_one_after_another(visit, library):
    library.remember("Anything")
    page = visit("project")
    page.get_by_label("Hits").fill("4")
    page.keyboard.press("Tab")
    page.keyboard.type("4")
    expect(toast(page)).to_have_text("Saved")
    page.keyboard.type("50")
    with page.expect_response("**/act/configure"):
        page.keyboard.press("Tab")
    settings = library.workspace.settings()
    assert (settings.recall_limit, settings.recall_tokens) == (4, 450)


def test_a_toggle_ends_where_the_last_press_left_it(visit, library):
    library.remember("Anything")
    page = visit("project")
    with page.expect_response(lambda x: '"false"' in (x.request.post_data or "")):
        page.get_by_label("Strict").evaluate("box => { box.click(); box.click() }")
    assert not library.workspace.settings().strict


def test_what_is_typed_before_the_script_has_loaded_is_searched_for(visit, library):
    for text in ("Invoices are rendered with Typst", "Deploys happen on Tuesdays"):
        library.remember(text)
    page, held = visit("memories"), []
    page.route("**/static/page.js", lambda route: held.append(route))
    page.reload(wait_until="commit")
    page.get_by_role("searchbox").fill("Typst")
    while not held:
        page.wait_for_timeout(10)
    held[0].continue_()
    expect(page.locator(".row")).to_have_count(1)
