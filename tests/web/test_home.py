"""The opening view, a tried prompt's remedies, and forgetting and erasing history."""

import re

from playwright.sync_api import expect
from support import recallable as known
from support.history import history, is_anywhere
from support.library import import_rows, texts

import afterword

WEAK = "Rewrite the billing report, add totals for each region, and mail it to the port office"


def press(within, name, said, clicks=1):
    within.get_by_role("button", name=name, exact=True).first.click(click_count=clicks)
    page = getattr(within, "page", within)
    expect(page.locator("#toast span")).to_contain_text(said)


def test_what_is_known_is_kept_corrected_and_removed(visit, past):
    known.plant(past)
    page = visit("../")
    other = page.context.new_page()
    other.goto(page.url)
    page.bring_to_front()
    item = page.locator(".known", has_text="imperative mood").first
    item.get_by_text("What was said").click()
    expect(item.locator("blockquote").first).to_contain_text(known.INSTRUCTION)

    press(item, "Remove", "Removed", clicks=2)
    assert known.INSTRUCTION not in past.start()
    other.bring_to_front()
    press(other.locator(".known", has_text="imperative mood").first, "Keep", "since it was shown")
    # A tab in the background gets a frame a second, and each click waits for two.
    other.close()
    press(page, "Undo u", "Undone")
    press(item, "Keep", "Kept")
    expect(item.locator(".chip")).to_have_text(["kept"])
    press(page, "Undo u", "Undone")
    item.get_by_role("button", name="Correct").dblclick()
    item.get_by_role("textbox").fill("Write commit messages in the past tense.")
    press(item, "Save", "Corrected")
    start = past.start()
    assert "past tense" in start and "imperative" not in start


def test_the_rest_of_a_category_is_listed_and_a_stale_form_is_refused(client, library, agent):
    import_rows(library, *({"text": f"Runner {n} has eight cores"} for n in range(25)))
    note = agent.remember(known.PORT).record
    counts = {"home": 3, "home?category=facts": 20, "home?category=facts&limit=40": 26}
    assert {x: client.get(x).text.count('class="known"') for x in counts} == counts
    assert client.get("home?category=zebra").status_code == 400

    form = {"id": note.id, "revision": note.revision}
    unchanged = client.post("act/correct-known", json=form | {"text": " "})
    assert unchanged.status_code == 400
    assert client.post("act/correct-known", json=form | {"text": "It is 9443"}).json()["undo"]
    assert client.post("act/remove-known", json=form).json()["outdated"]
    [undo] = client.post("act/remove-known", json={"id": note.id}).json()["undo"]
    assert "9443" not in client.get("home").text
    client.post("act/undo", json=undo)
    assert "9443" in client.get("home").text


def test_each_remedy_works_in_one_click(visit, library, tmp_path):
    import_rows(library, *({"text": f"Switch {n} has a spare port"} for n in range(30)))
    library.suggest(known.LIMITER)
    library.forget(library.remember(known.CHARGED_TWICE).id)
    (tmp_path / "shop").mkdir()
    with afterword.open(tmp_path / "shop") as other:
        other.remember(known.PIN)
    page = visit("recall")
    for prompt, reason, remedy in [
        (WEAK, "needs 50", "Send it for prompts like this"),
        (known.SUSPECTS_LIMITER, "Unreviewed", "Keep"),
        ("Why were customers charged twice by retrying?", "It was removed", "Restore"),
        ("Is the harbour authority the customer?", "project: shop", "Use it in all projects"),
    ]:
        page.get_by_label("Prompt").fill(prompt)
        page.get_by_label("Prompt").press("Enter")
        page.locator(".reason", has_text=reason).get_by_role("button", name=remedy).first.dblclick()
        expect(page.locator(".worked")).to_be_visible()
        assert library.context(prompt).hits
    press(page, "Undo u", "Undone")
    expect(page.locator("#trial")).to_contain_text("another project: shop")


def test_history_is_searched_forgotten_and_erased(visit, past):
    library = past.library
    past.session(("Hello. The quokka service owns billing.", "The zebra agrees."), days=9)
    past.session(("Round the invoices half up", "Rounded."))
    page = visit("history")
    page.get_by_role("searchbox").fill("quokka")
    page.locator(".row").click()
    expect(page.locator("h1")).to_contain_text("quokka service")
    page.evaluate(
        """() => { const [a, b] = [...document.querySelectorAll(".message .stored")];
                   getSelection().setBaseAndExtent(a.firstChild, 7, b.firstChild, 3) }"""
    )
    page.get_by_role("link", name="Remember this").first.click()
    expect(page.locator("textarea")).to_have_value("The quokka service owns billing.")
    page.go_back()

    press(page.locator(".message").last, "Forget", "Forgotten", clicks=2)
    expect(page.locator(".message")).to_have_count(1)
    press(page, "Undo u", "Undone")
    press(page, "Forget this session", "Forgotten")
    assert texts(library.recall("quokka zebra")) == []
    press(page, "Undo u", "Undone")
    page.locator(".message").last.get_by_role("button", name="Erase…").click()
    press(page, "Erase for good", "Erased")
    assert not is_anywhere(library, "zebra")
    page.get_by_role("button", name="Erase this session…").click()
    page.get_by_role("button", name="Erase for good").dblclick()
    expect(page.locator("a.event")).to_contain_text(["Round the invoices"])
    assert history(library) == ["Round the invoices half up", "Rounded."]
    page.get_by_label("Jump to").fill("2020-01-01")
    expect(page.locator(".empty h2")).to_have_text("No sessions by that day")
    page.go_back()
    expect(page.locator("#main")).to_contain_text("No messages")


def test_a_past_turn_shows_what_was_sent_and_what_was_erased(client, past):
    known.plant(past)
    host = past.host()
    host.start()
    host.turn(known.ASKS_PORT)
    by_text = {x.text: x.id for x in past.library.memories()}
    past.library.update(by_text[known.PORT], text="Staging has moved")
    past.library.purge(by_text[known.PIN])

    page = client.get("recall").text

    assert "At the session’s start" in page and "This was erased since." in page
    assert known.PORT in page and "edited since" in page
    assert "Staging has moved" not in page and known.PIN not in page


def test_an_export_is_named_for_its_project_and_time(client, library):
    library.remember(known.PORT)
    library.projects.rename('店 "shop"/x')
    name = client.get("export").headers["Content-Disposition"]
    assert re.fullmatch(r".*UTF-8''afterword-%E5%BA%97-shop-x-\d{8}-\d{6}\.jsonl", name)


def test_a_teams_rule_is_corrected_or_removed_and_that_is_undone(client, library, tmp_path):
    for name in ("mate", "team"):
        (tmp_path / name).mkdir()
    with afterword.open(tmp_path / "mate", home=tmp_path / "theirs") as mate:
        mate.remember(known.RULE, kind="rule")
        mate.publish(tmp_path / "team")
    library.sources.add_folder(tmp_path / "team")

    def shown():
        return [item.hit for group in library.knowledge().groups for item in group.items]

    [rule] = shown()
    assert "From your team" in client.get("home").text
    for action, left in (("correct-known", ["Release from CI."]), ("remove-known", [])):
        done = client.post(f"act/{action}", json={"id": rule.id, "text": "Release from CI."})
        assert texts(shown()) == left
        client.post("act/undo", json=done.json()["undo"][0])
        assert texts(shown()) == [known.RULE]
