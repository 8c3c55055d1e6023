"""The Settings section in the real Harness's web profile: its routes, and then in Chromium."""

import json
import shlex
import tarfile
from contextlib import ExitStack, contextmanager, suppress
from http.client import IncompleteRead

import psutil
import pytest
from playwright.sync_api import expect
from support.cli import run_json
from support.harness import ENGINE, Harness, wait_until
from support.harness_web import serving
from support.legacy import build, row, usual_place
from support.library import import_rows, message, texts

import afterword
from afterword.api.browse import REVIEW_PAGE_SIZE
from afterword.hosts.dsh import layout, npm_pack
from afterword.hosts.dsh.install import install
from afterword.hosts.dsh.manifest import manifest
from afterword.settings import Settings
from afterword.web.i18n import catalog

FACT = "Staging listens on port 8443"
MARKUP = '<script>window.ran = 1</script><img src="/seen.png"> ![x](/seen.png) a\u202eb'
VIEWS = ("status", "review", "project", "legacy", "terms", "export", "section/index.js")
VIEWS += ("activity",)
ACTIONS = ("approve", "reject", "undo", "configure", "link", "unlink", "bind", "unbind", "delete")
ACTIONS += ("bind-legacy", "unbind-legacy")


def add_package(harness, **config):
    """What `dsh plugin add` leaves behind, without the seconds that it takes."""
    profile = harness.dsh_home / "profiles" / "web"
    with tarfile.open(npm_pack.write(harness.folder)) as archive:
        for entry in archive:
            path = profile / "node_modules" / entry.name.replace("package", layout.PACKAGE, 1)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.extractfile(entry).read())
    row = {"id": layout.PACKAGE, "name": layout.PACKAGE, "config": config}
    (profile / layout.PATCH_FILE).write_text(json.dumps([{"insert": [row]}]), encoding="utf-8")


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    """With both the installed plugin and the package, which must not get in each other's way."""
    folder = tmp_path_factory.mktemp("web")
    with Harness(folder) as harness, pytest.MonkeyPatch.context() as patch:
        harness.extra_env = {
            **dict.fromkeys(("HOME", "USERPROFILE"), str(folder)),
            "AFTERWORD_HOME": str(folder / "library"),
            "AFTERWORD_MODEL": "none",
            "AFTERWORD_TITLES_ONLY": "false",
            "AFTERWORD_RECALL_TIMEOUT": "60",
        }
        for name, value in harness.env.items():
            patch.setenv(name, value)
        install(manifest(Settings()))
        add_package(harness)
        with serving(harness) as served:
            patch.undo()
            served.harness = harness
            yield served


@pytest.fixture
def library(web, project, monkeypatch):
    monkeypatch.setenv("AFTERWORD_HOME", web.harness.env["AFTERWORD_HOME"])
    with afterword.open(project) as opened:
        yield opened


@pytest.fixture
def call(web, project):
    """Calls a route for the test's project, and requires this status."""

    def called(name, given=None, status=200, **options):
        code, body = web.call(name, given, **{"folder": project, **options})
        assert code == status, body
        return body

    return called


@pytest.fixture
def wiki(tmp_path):
    (tmp_path / "wiki").mkdir()
    (tmp_path / "wiki" / "page.md").write_text("# Heron\n\nIt wades.", encoding="utf-8")
    return tmp_path / "wiki"


def engines(web):
    found = set()
    for child in psutil.Process(web.pid).children():
        with suppress(psutil.Error):
            found |= {child} if "afterword.hosts.dsh" in child.cmdline() else set()
    return found


@contextmanager
def section_frozen(web):
    """As if its work took for ever. The engine is the process that started with the Harness."""
    web.call("status")
    _, *others = sorted(engines(web), key=psutil.Process.create_time)
    assert others
    with ExitStack() as thaw:
        for process in others:
            process.suspend()
            thaw.callback(process.resume)
        yield


def test_no_route_answers_without_the_login(call):
    for name, given in (*((x, None) for x in VIEWS), *((x, "{}") for x in ACTIONS)):
        call(name, given, 401, headers={"Cookie": ""})


def test_only_the_harnesss_own_page_can_write(web, call, library):
    strict = {"name": "strict", "value": "true"}
    call("configure", strict, 403, headers={"Origin": "http://127.0.0.1:1"})
    call("configure", strict, 415, headers={"Content-Type": "text/plain"})
    call("configure", None, 404)
    call("export", None, 403, headers={"Sec-Fetch-Site": "same-site"})
    assert not library.workspace.settings().strict
    call("configure", strict, headers={"Origin": f"http://{web.host}"})
    assert library.workspace.settings().strict


def test_bad_requests_are_refused_with_their_cause(call, tmp_path):
    call("approve", "[1", 400)
    call("approve", {"id": "x" * 2**20}, 413)
    call("remember", {"text": FACT}, 404)
    assert "must be text" in call("approve", {"id": 1}, 409)["error"]
    assert "no page 0" in call("review", None, 409, page=0)["error"]
    assert "no such project" in call("status", None, 409, project="0" * 32)["error"]
    assert "all projects" in call("configure", {"name": "model", "value": "x"}, 409)["error"]
    mode = {"name": "mode", "value": "off"}
    assert "No project is chosen" in call("configure", mode, 409, folder="")["error"]
    assert call("status", folder=tmp_path / "gone")["project"] == {"id": None, "name": "gone"}


def test_only_the_revision_that_was_shown_is_approved(call, library, agent):
    agent.suggest(FACT)
    (case,) = call("review")["cases"]
    call("approve", {"id": case["id"], "revision": "0" * 32}, 409)
    assert call("status")["pending"] == 1
    (undo,) = call("approve", {"id": case["id"], "revision": case["revision"]})["undo"]
    assert texts(library.memories()) == [FACT]
    call("undo", undo)
    call("reject", {"id": case["id"]})
    assert (library.memories(), library.pending()) == ([], [])


def test_links_and_sources(call, library, wiki, tmp_path):
    (tmp_path / "other").mkdir()
    with afterword.open(tmp_path / "other") as other:
        other.remember(FACT)
    call("link", {"other": str(tmp_path / "other")})
    call("bind", {"path": str(wiki)})
    shown = call("project")
    (link,), (source,) = shown["links"], shown["sources"]
    assert (link["name"], texts(library.memories())) == ("other", [FACT])
    assert (source["records"], len(source["first"]), len(source["last"])) == (1, 10, 10)
    assert "wades" not in json.dumps(shown)
    call("unlink", {"id": link["id"]})
    call("unbind", {"id": source["id"]})
    assert (library.memories(), library.sources.folders()) == ([], [])


@pytest.mark.no_cover
def test_a_big_export_is_streamed_by_a_process_of_its_own(web, call, library, project):
    said = [f"{n} " + "发布 done. " * 20_000 for n in range(60)]
    import_rows(library, *(message(text.strip()) for text in said))
    lines = call("export").splitlines()
    assert sorted(json.loads(line)["text"] for line in lines) == sorted(map(str.strip, said))

    @contextmanager
    def stalled():
        call("status")
        before = engines(web)
        with web.route("export", folder=project) as response:
            response.read(10)
            (exporter,) = engines(web) - before
            yield response, exporter

    with stalled() as (response, exporter):
        assert call("status")["messages"] == len(said)
    wait_until(lambda: exporter not in engines(web), "the abandoned export to end")
    with stalled() as (response, exporter):
        exporter.kill()
        with pytest.raises(IncompleteRead):
            response.read()
    call("status")


# In the browser


@contextmanager
def visiting(browser, web, **options):
    with browser.new_context(viewport={"width": 1280, "height": 900}, **options) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        notice = page.get_by_role("button", name="Continue", exact=True)
        page.add_locator_handler(notice, lambda: notice.click())
        page.goto(web.link)
        yield page
        assert errors == []


def open_settings(page):
    page.get_by_role("button", name="Account menu").click()
    page.get_by_role("menuitem", name="Settings").click()


def open_section(page):
    open_settings(page)
    page.get_by_role("button", name="Memory", exact=True).click()
    return page.locator(".afterword")


@pytest.fixture(scope="module")
def patience():
    expect.set_options(timeout=30_000)
    yield
    expect.set_options(timeout=None)


@pytest.fixture(scope="module")
def page(browser, web, patience):
    with visiting(browser, web) as opened:
        yield opened


@pytest.fixture
def pick(page, library):
    """Opens the section at the test's project."""

    def picked():
        section = open_section(page)
        current = library.projects.listing().current
        section.get_by_role("combobox", name="Project").select_option(current)
        return section

    yield picked
    page.keyboard.press("Escape")


def test_the_queue_by_keyboard_and_stored_text_stays_text(page, pick, library, agent):
    agent.update(library.remember(FACT).id, text="Staging listens on port 9443")
    agent.suggest(MARKUP)
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    section = pick()
    change, markup = (section.get_by_role("article", name=x) for x in ("Correct a", "New memory"))
    expect(markup).to_contain_text(MARKUP.replace("\u202e", "\\u202e"))
    expect(change.locator("del, ins")).to_have_text(["8443", "9443"])
    assert (section.locator("img, script").count(), page.evaluate("window.ran")) == (0, None)
    assert not [url for url in asked if "seen.png" in url]

    markup.get_by_role("button", name="Remove").press("Enter")
    expect(section.get_by_role("tabpanel")).to_be_focused()
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(section).to_contain_text("Nothing needs your decision")
    assert texts(library.memories()) == ["Staging listens on port 9443"]
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(section.get_by_role("tab", name="Unreviewed (1)")).to_be_visible()
    assert texts(library.memories()) == [FACT]


def test_a_double_click_decides_one_card(page, pick, library, agent):
    for number in range(3):
        agent.suggest(f"Service s{number} has an owner")
    section = pick()
    section.get_by_role("button", name="Keep").first.hover()
    for count in (1, 2):
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        expect(section.get_by_role("article")).to_have_count(2)
    section.get_by_role("button", name="Undo").click()
    expect(section.get_by_role("status")).to_contain_text("Undone")
    assert len(library.pending()) == 3


def test_a_long_queue_has_pages(pick, agent):
    for number in range(REVIEW_PAGE_SIZE + 1):
        agent.suggest(f"Service s{number} has an owner")
    section = pick()
    expect(section.get_by_role("article")).to_have_count(REVIEW_PAGE_SIZE)
    section.get_by_role("button", name="Next").click()
    expect(section.get_by_role("article")).to_have_count(1)
    section.get_by_role("button", name="Remove").click()
    expect(section.get_by_role("article")).to_have_count(REVIEW_PAGE_SIZE)


def test_settings_sources_export_and_delete(page, pick, library, wiki):
    library.remember(FACT)
    library.projects.rename("shop")
    section = pick()
    section.get_by_role("tab", name="Unreviewed").press("ArrowRight")
    expect(section.get_by_role("switch", name="Titles only")).to_be_disabled()
    section.get_by_role("switch", name="Strict").press("Space")
    expect(section.get_by_role("switch", name="Strict")).to_be_checked()
    assert library.workspace.settings().strict
    section.get_by_role("switch", name="Show what is recalled").press("Space")
    expect(section.get_by_role("switch", name="Show what is recalled")).not_to_be_checked()
    assert not library.workspace.settings().show_recall

    bound = section.get_by_role("region", name="Sources")
    bound.get_by_role("textbox").fill(str(wiki))
    page.keyboard.press("Enter")
    expect(bound).to_contain_text("1 record · 20")
    with page.expect_download() as download:
        section.get_by_role("link", name="Export").click()
    assert json.loads(download.value.path().read_bytes().splitlines()[-1])["text"] == FACT

    section.get_by_role("button", name="Delete…").press("Enter")
    page.keyboard.type("sho\n")
    expect(section.get_by_role("status")).to_contain_text("not the project's name")
    assert texts(library.memories()) == [FACT]
    page.keyboard.type("p\n")
    expect(section.get_by_role("status")).to_contain_text("Deleted")
    expect(section.get_by_role("option", name="shop")).to_have_count(0)
    assert library.memories() == []


def test_a_tencentdb_source_is_listed_without_text_bound_and_unbound(web, pick, library):
    file = build(usual_place(web.harness.folder), "A", [row(FACT)])
    library.remember("Something else")
    section = pick()
    section.get_by_role("tab", name="Project").click()
    listed = section.get_by_role("region", name="Legacy database")
    expect(listed).to_contain_text("1 fact · 0 messages · 2026-03-05")
    expect(listed).not_to_contain_text("port 8443")
    listed.get_by_role("button", name="Bind", exact=True).click()
    expect(listed.get_by_role("button", name="Unbind")).to_be_visible()
    assert texts(library.recall("staging")) == [FACT]
    file.unlink()
    listed.get_by_role("button", name="Unbind").click()
    expect(listed).to_have_count(0)
    assert library.recall("staging").faults == ()


def test_it_follows_the_open_session_and_the_harnesss_language_and_theme(page, web, library):
    page.get_by_role("button", name="Add workspace").click()
    page.get_by_role("dialog").get_by_role("button", name="project").click()
    page.get_by_role("button", name="Open", exact=True).click()
    box = page.locator("[data-composer-seat]").get_by_role("textbox")
    lines = page.get_by_role("status", name="Memory")
    expect(page.get_by_role("button", name="Access mode")).to_be_visible()
    box.press_sequentially("/memory help")
    box.press("Enter")
    expect(lines).to_contain_text("/memory remove ID")
    box.fill(f"remember: {FACT}")
    with afterword.open(web.harness.cwd) as session_library:
        with section_frozen(web):
            page.get_by_role("button", name="Send message").click()
            wait_until(session_library.memories, "the turn to store the fact")
        session_library.suggest("部署只在周二进行", kind="rule")
    expect(lines).to_have_text(f'Memory: saved "{FACT}"')
    box.fill(f"remember: the token is ghp_{'a1B2c3D4e5f6' * 3}")
    page.get_by_role("button", name="Send message").click()
    expect(lines).to_contain_text("Memory: not saved. The text holds a secret")
    expect(lines).not_to_contain_text("Memory: saved")
    assert "Memory: saved" not in json.dumps([x.body for x in web.harness.model.requests])
    section = open_section(page)
    page.set_viewport_size({"width": 390, "height": 800})
    wait_until(lambda: section.bounding_box()["width"] > 300, "a phone's layout")
    page.set_viewport_size({"width": 1280, "height": 900})
    expect(section).not_to_contain_text("Restart")
    expect(section.get_by_role("combobox")).to_contain_text("project (this session)")
    expect(section).to_contain_text("1 memory")
    colour = "node => getComputedStyle(node).color.match(/\\d+/)[0] > 128 ? 'pale' : 'dark'"
    assert section.evaluate(colour) == "dark"

    page.get_by_role("button", name="General").click()
    page.get_by_role("button", name="Dark").click()
    page.get_by_role("button", name="English").click()
    page.get_by_role("menuitem", name="中文").click()
    page.get_by_role("button", name="记忆", exact=True).click()
    expect(section.get_by_role("article", name="新建记忆")).to_contain_text("规则")
    assert section.evaluate(colour) == "pale"
    expect(page.locator(".afterword-dock")).to_contain_text("记忆：未保存。")
    with afterword.open(web.harness.cwd) as session_library:
        session_library.update(session_library.pending()[0].id, text="部署只在周三进行")
    section.get_by_role("button", name="保留").click()
    expect(section).to_contain_text(catalog("zh")["Outdated"])
    page.get_by_role("button", name="通用设置").click()
    page.get_by_role("button", name="中文").click()
    page.get_by_role("menuitem", name="English").click()
    page.get_by_role("button", name="System").click()
    page.keyboard.press("Escape")


@pytest.mark.usefixtures("patience")
def test_the_package_alone_names_a_missing_engine_and_starts_empty(browser, new_harness):
    harness = new_harness()
    program = harness.folder / "python"
    add_package(harness, command=[str(program)])
    with serving(harness) as web, visiting(browser, web) as own:
        section = open_section(own)
        expect(section.get_by_role("alert")).to_contain_text("the engine could not be started")
        program.write_text(f"#!/bin/sh\nexec {shlex.join(ENGINE)}\n", encoding="utf-8")
        program.chmod(0o700)
        section.get_by_role("button", name="Try again").click()
        expect(section).to_contain_text("No session is open")
        own.keyboard.press("Escape")
        own.route("**/afterword/activity*", lambda x: x.fulfill(json={"hasTools": False}))
        expect(open_section(own).get_by_role("alert")).to_contain_text("Restart the Harness")


def test_the_older_release_has_the_routes_too(new_harness, project):
    harness = new_harness(version="0.1.5rc1")
    run_json("config", "set", "mode", "off")
    install(manifest(Settings()))
    with serving(harness) as web:
        wait_until(lambda: web.call("status")[0] != 404, "the plugin to start")
        assert web.call("status", headers={"Cookie": ""})[0] == 401
        wait_until(lambda: not web.call("activity")[1]["hasTools"], "a start without tools")
        mode = {"name": "mode", "value": "on"}
        assert web.call("configure", mode, headers={"Origin": "http://127.0.0.1:1"})[0] == 403
        assert web.call("configure", mode, folder=project)[0] == 200
        assert web.call("status", folder=project)[1]["mode"] == "on"
