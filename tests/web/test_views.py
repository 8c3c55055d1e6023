"""Memories, recall, history, the graph and projects in a real browser."""

import json
import re
from urllib.parse import quote, urljoin

from playwright.sync_api import expect
from support.history import harvest, host_log
from support.hooks import HookedHost
from support.legacy import build, row, usual_place
from support.library import as_agent, configure, import_rows, message, stored, texts

import afterword

PORT = "The staging server listens on port 8443."


def toast(page):
    return page.locator("#toast span")


def press(page, name, said):
    page.get_by_role("button", name=name, exact=True).first.click()
    expect(toast(page)).to_have_text(said)


def test_the_list_follows_typing_filters_and_pages(visit, library):
    import_rows(library, *({"text": f"Runner {n} has eight cores"} for n in range(40)))
    library.remember(PORT, kind="decision")
    library.remember("数据库迁移必须先在预发环境执行")
    page = visit("memories")
    rows = page.locator(".row")
    expect(rows).to_have_count(30)
    page.get_by_role("link", name="Next").click()
    expect(rows).to_have_count(12)
    page.wait_for_load_state()
    page.keyboard.press("/")
    page.keyboard.type("stagin")
    expect(rows).to_contain_text([PORT])
    expect(rows).to_have_count(1)
    page.get_by_role("searchbox").fill("迁移")
    expect(rows).to_contain_text(["数据库迁移"])
    page.get_by_label("Kind").select_option("decision")
    expect(page.locator(".empty h2")).to_have_text("No memory matches")
    page.reload()
    expect(page.get_by_role("searchbox")).to_have_value("迁移")


def test_the_tree_opens_level_by_level(visit, library):
    parent = library.remember("The gateway", parent="topic:architecture")
    library.remember(PORT, parent=parent.id)
    page = visit("tree")
    page.get_by_text("Components, data and interfaces").click()
    page.locator("details details summary .count").click()
    page.get_by_text(PORT).click()
    expect(page.locator("aside")).to_contain_text("The gateway")
    page.locator("aside").get_by_text("The gateway").click()
    expect(page.locator(".tree .row")).to_contain_text([PORT])


def test_a_memory_is_edited_reverted_forgotten_and_restored(visit, library):
    memory = library.remember(PORT, expires="2999-03-05", tags=["a, b"])
    page = visit(f"memory?id={memory.id}")
    page.keyboard.press("e")
    expect(page.get_by_label("Last day")).to_have_value("2999-03-05")
    page.locator("textarea").fill(PORT.replace("8443", "9443"))
    page.get_by_role("combobox", name="Kind").select_option("decision")
    press(page, "Save", "Saved")
    assert page.locator(".revisions ins").all_inner_texts() == ["9443", "decision"]
    now = stored(library, memory)
    assert (now.tags, now.expires, "9443" in now.title) == (("a, b",), memory.record.expires, True)
    page.get_by_role("button", name="Go back to this").click()
    expect(page.locator(".lead")).to_contain_text(PORT)
    press(page, "Remove", "Removed")
    assert library.memories() == []
    page.goto(urljoin(page.url, "memories?state=retired"))
    page.locator(".row").click()
    press(page, "Restore", "Restored")
    assert texts(library.memories()) == [PORT]


def test_a_capsule_is_rolled_back(visit, library):
    import_rows(library, *({"text": PORT, "created": "2024-03-05", "ref": x} for x in "ab"))
    page = visit("memories?only=merged")
    page.locator(".row").click()
    press(page, "Undo the merge", "Undone")
    assert sorted(x.ref for x in library.memories()) == ["a", "b"]


def test_recall_shows_what_would_be_injected_and_what_was(visit, library, home, project):
    memory, prompt = library.remember(PORT), "Which port does the staging server listen on?"
    host = HookedHost("codex", home, project)
    host.turn(prompt, f"8443.\nUsed: {memory.id[:8]}")
    host.turn("Explain how quicksort partitions an array")
    page = visit("recall")
    expect(page.locator(".turn")).to_contain_text(["Nothing was close enough", "Said it used"])
    page.get_by_label("Prompt").fill(prompt)
    page.keyboard.press("Enter")
    expect(page.locator(".why").first).to_contain_text("keyword")
    assert page.locator("#trial pre").text_content() == library.context(prompt).text
    page.locator("#trial .row").first.click()
    page.get_by_role("link", name="When agents were shown it").click()
    expect(page.locator(".turn .prompt")).to_have_text([prompt])
    page.wait_for_load_state()
    page.keyboard.press("6")
    expect(page.locator(".tile b")).to_have_text(["2", "50%", "100%", re.compile(r"^\d+$")])
    page.get_by_role("button", name="Run all checks").click()
    expect(page.locator("dt", has_text="integrity")).to_be_visible()


def test_history_shows_gaps_and_a_passage_becomes_a_memory(visit, library, home, project):
    log = host_log(home, project, [("Hello there. The quokka service owns billing.", "Noted.")])
    log.write_bytes(log.read_bytes() + b"{not json}\n")
    harvest(library)
    configure(library, for_project=True, capture="off")
    page = visit("history")
    expect(page.locator(".missing")).to_contain_text("Capture has been off")
    page.get_by_text("1 gap", exact=True).click()
    expect(page.locator(".notice")).to_contain_text("malformed row")
    page.locator(".message .stored").first.evaluate(
        "x => getSelection().setBaseAndExtent(x.firstChild, 13, x.firstChild, x.textContent.length)"
    )
    page.get_by_role("link", name="Remember this").first.click()
    expect(page.locator("textarea")).to_have_value("The quokka service owns billing.")
    press(page, "Remember", "Stored")
    expect(page.locator("blockquote")).to_contain_text("Hello there.")
    assert texts(library.memories()) == ["The quokka service owns billing."]


def test_the_graph_leads_from_an_entity_to_its_memories(visit, library):
    library.remember("billing-api reads from ledger_db")
    library.remember("web-shop is written in TypeScript")
    library.connect("web-shop", "calls", "billing-api")
    page = visit("graph")
    expect(page.locator(".relation")).to_contain_text("calls")
    page.locator('[data-entity="billing-api"] circle').click()
    expect(page.locator(".row")).to_contain_text(["reads from ledger_db"])
    expect(page.locator("[data-entity]")).to_have_count(3)


def test_a_project_is_set_up_exported_and_deleted(visit, library, tmp_path):
    library.remember(PORT)
    library.remember("I like short answers", personal=True)
    for name in ("wiki", "sibling"):
        (tmp_path / name).mkdir()
    (tmp_path / "wiki" / "a.md").write_text("# Rota\n\nThe quokka is on call.", encoding="utf-8")
    with afterword.open(tmp_path / "sibling") as sibling:
        sibling.remember("The sibling uses Go")
    page = visit("project")

    page.get_by_label("Automatic recall").uncheck()
    page.get_by_label("Capture").select_option("off")
    expect(toast(page)).to_have_text("Saved")
    page.get_by_label("Hits").fill("500")
    page.keyboard.press("Tab")
    expect(toast(page)).to_contain_text("from 1 to 50")
    expect(page.get_by_label("Hits")).to_have_value("5")
    settings = library.workspace.settings()
    assert (settings.auto_recall, settings.capture, settings.recall_limit) == (False, "off", 5)

    page.get_by_label("A folder’s path", exact=True).fill(str(tmp_path / "wiki"))
    press(page, "Bind", "Bound")
    expect(page.locator("main")).to_contain_text("1 record")
    expect(page.locator("main")).not_to_contain_text("quokka")
    press(page, "Unbind", "Unbound")
    assert library.sources.folders() == []

    page.get_by_label("or a project’s name").fill(str(tmp_path / "sibling"))
    page.keyboard.press("Enter")
    expect(page.locator("#linking")).to_contain_text("1 memory · 0 messages")
    page.locator("#linking").get_by_role("button", name="Cancel").click()
    expect(page.locator("#linking")).to_be_hidden()
    assert library.projects.linked() == {}
    page.get_by_role("button", name="Link…").click()
    page.get_by_role("button", name="Link", exact=True).dblclick()
    expect(toast(page)).to_contain_text("Linked")
    assert "The sibling uses Go" in texts(library.memories())
    press(page, "Unlink", "Unlinked")

    with page.expect_download() as download:
        page.get_by_role("link", name="Export").click()
    lines = download.value.path().read_text(encoding="utf-8").splitlines()
    assert [row["text"] for row in map(json.loads, lines) if "setting" not in row] == [PORT]

    page.get_by_role("button", name="Delete…").click()
    page.get_by_label("to confirm").fill("sibling")
    page.keyboard.press("Enter")
    expect(page.locator("dialog [role=alert]")).to_contain_text("Nothing was erased")
    page.get_by_label("to confirm").fill("project")
    press(page, "Erase for good", "Deleted")
    assert texts(library.memories()) == ["I like short answers"]

    page.locator(".row").click()
    expect(page.locator("h1")).to_have_text("sibling")
    page.wait_for_load_state()
    page.keyboard.press("2")
    expect(page.locator(".row")).to_contain_text(["The sibling uses Go"])


def test_a_tencentdb_source_is_listed_without_text_bound_and_unbound(visit, library, home):
    build(usual_place(home), "B", [row(PORT, "<b>shop</b>"), row("Thanks", "<b>shop</b>", "user")])
    card = visit("project").get_by_role("region", name="Legacy database")
    expect(card).to_contain_text("<b>shop</b>")
    expect(card).to_contain_text("1 fact · 1 message · 2026-03-05")
    expect(card).not_to_contain_text("port 8443")
    card.get_by_role("button", name="Bind", exact=True).click()
    expect(card.get_by_role("button", name="Unbind")).to_be_visible()
    assert texts(library.recall("staging")) == [PORT]
    card.get_by_role("button", name="Unbind").click()
    expect(card.get_by_role("button", name="Bind", exact=True)).to_be_visible()
    assert library.recall("staging") == []


def test_stored_text_runs_and_loads_nothing(visit, library, project):
    text = (
        '</textarea>"><script>alert(1)</script><img src="http://127.0.0.1:9/x" onerror=alert(2)> '
        "![x](http://127.0.0.1:9/y) {{ 7*7 }} \u202e"
    )
    memory = library.remember(text, title=text, tags=[text[:60]])
    library.update(memory.id, text=f"{text} more")
    library.connect(text[:60], "<b>", "<i>")
    proposal, other = (as_agent(library, session=text).suggest(f"{x} {text}") for x in "AB")
    import_rows(library, message(text, session=text[:60], speaker=text[:60], host=text[:60]))
    library.projects.rename(text)
    page = visit()
    for view in (
        *("review", "memories", "tree", "history", "graph", "projects", "project"),
        *(f"memory?id={memory.id}{x}" for x in ("", "&edit=1")),
        f"merge?id={proposal.id}&into={memory.id}",
        f"combine?ids={proposal.id}+{other.id}",
        f"session?id={quote(text[:60])}",
        f"memories?q={quote(text)}",
        f"memory?id={quote(text)}",
    ):
        page.goto(urljoin(page.url, view))
        assert "<script>" in page.locator("main").text_content(), view
        assert page.locator("main :is(script, img), body > :is(script, img)").count() == 0, view
        assert "\u202e" not in page.content(), view


def test_an_excerpt_is_forgotten_and_restored(visit, past):
    past.session("From now on, always use pnpm in this repo, never npm.")
    page = visit(f"memory?id={past.excerpts('instruction')[0].id}")
    press(page, "Remove", "Removed")
    assert "pnpm" not in past.start()
    press(page, "Restore", "Restored")
    assert "pnpm" in past.start()
