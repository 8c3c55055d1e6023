"""Every view, full and empty, in both languages and at both widths.

With SCREENSHOTS set to a folder, it saves a picture of each.
"""

import os
import re
from itertools import chain
from pathlib import Path
from urllib.parse import urljoin

from playwright.sync_api import expect
from support import scene

from afterword.memory.topics import TOPICS
from afterword.records import Importance, Kind, Scope, State, Trust
from afterword.web import i18n, render

DESKTOP = {"viewport": {"width": 1280, "height": 860}}
PHONE = {"viewport": {"width": 360, "height": 740}, "locale": "zh-CN", "color_scheme": "dark"}
MENU = ["home", "review", "memories", "recall", "history", "graph", "health", "projects"]
UNNAMED = """[...document.querySelectorAll("input:not([type=hidden]),select,textarea,button,a")]
    .filter(x => !(x.labels?.length || x.ariaLabel || x.textContent.trim()))
    .map(x => x.outerHTML)"""

CRAMPED = """[...document.querySelectorAll("#side nav a")]
    .filter(x => parseFloat(getComputedStyle(x).fontSize) < 12 || x.scrollWidth > x.clientWidth)
    .map(x => x.textContent)"""


def look(page, view, name, keys=""):
    assert page.goto(urljoin(page.url, view)).status == 200
    if view == "recall":
        page.locator("textarea").fill("the state lock is stuck, can I force-unlock it from here?")
        page.keyboard.press("Enter")
        expect(page.locator("#trial > *").first).to_be_visible()
    for key in keys:
        page.keyboard.press(key)
    expect(page.locator("[aria-busy]")).to_have_count(0)
    expect(page.locator("#toast")).to_be_hidden()
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"))
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), view
    assert page.evaluate(UNNAMED) == [], view


def test_every_view_fits_and_names_its_controls(visit, library, home, with_model):
    port = scene.build(library, home)
    candidate = next(x for x in library.pending() if "9443" in x.text)
    alike = [x.id for x in library.pending() if x.project and not (x.proposal or x.skill)]
    views = {name: name for name in (*MENU, "tree", "project")} | {
        "notes": "review?tab=notes",
        "doubts": "review?tab=doubts",
        "merge": f"merge?id={candidate.id}&into={port}",
        "merge-choice": f"merge?id={candidate.id}",
        "combine": f"combine?ids={'+'.join(alike[:3])}",
        "memory": f"memory?id={port}",
        "editor": f"memory?id={port}&edit=1",
        "shown": f"recall?record={port}",
        "session": f"session?id={candidate.evidence[0]}",
        "compose": f"compose?message={candidate.evidence[0]}",
        "entity": "graph?entity=staging",
    }
    for device, options in (("desktop", DESKTOP), ("phone", PHONE)):
        page = visit("projects", **options)
        assert page.evaluate(CRAMPED) == []
        for name, view in views.items():
            look(page, view, f"{device}-{name}")
        look(page, "review", f"{device}-selection", keys="xjx")
        look(page, "review", f"{device}-amending", keys="*e")


def test_an_empty_library_says_what_to_do_and_is_not_created(visit, library):
    page = visit(**DESKTOP)
    for number, view in enumerate((*MENU, "tree", "review?tab=notes", "review?tab=doubts")):
        look(page, view, f"empty-{number}")
        expect(page.locator(".empty p").first).to_be_visible()
    look(page, "project", "empty-project")
    assert not library.workspace.runtime.locations.library.exists()


def test_language_and_theme_follow_the_browser_until_the_person_chooses(visit, served):
    page = visit(locale="zh-CN", color_scheme="dark")
    page.context.clear_cookies()
    assert page.goto(served.link).status == 200
    page.get_by_role("link", name="审核").first.click()
    expect(page.locator("h1")).to_have_text("审核")
    expect(page.locator("body")).to_have_css("background-color", "rgb(21, 24, 33)")
    page.get_by_role("button", name="外观").click()
    page.get_by_role("button", name="English").click()
    expect(page.locator("h1")).to_have_text("Review")
    expect(page.locator("body")).to_have_css("background-color", "rgb(250, 248, 243)")


def test_a_view_that_fails_says_why_in_chinese_too(client):
    page = client.get("memory?id=ffff", headers={"Accept-Language": "zh-CN"}).text
    assert f'role="alert">{i18n.catalog("zh")["NotFound"]}\nNo record of this project' in page


def test_every_text_has_its_chinese():
    environment, chinese = render.environment("en"), i18n.catalog("zh")
    texts = {
        [x for x in found if x][-1] if isinstance(found, tuple) else found
        for name in environment.list_templates()
        for *_, found in environment.extract_translations(
            environment.loader.get_source(environment, name)[0]
        )
    }
    terms = {*chain(Kind, Trust, State, Scope, Importance), *(x.title for x in TOPICS.values())}
    terms |= {*render.PLAIN_TERMS.values()}
    assert len(texts) > 200
    assert (texts | terms) - chinese.keys() == set()
    for text, translation in chinese.items():
        assert {*re.findall(r"%\(\w+\)", text)} == {*re.findall(r"%\(\w+\)", translation)}
