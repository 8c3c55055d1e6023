"""What Review, a memory, Health and Projects say, as far as that needs no browser."""

import html
import re
from datetime import timedelta

import pytest
from support.history import sql
from support.hooks import HookedHost
from support.library import import_rows, stored

import afterword
from afterword.api import truth
from afterword.api.browse import NOTES
from afterword.api.pagination import PagePosition
from afterword.hosts.hooks import failures
from afterword.records import Trust, now

JARGON = r"(?i)\b(pending|propos\w+|candidates?|approv\w+|reject\w*|forg[eo]t\w*|capsules?|held)\b"


def words(client, view):
    """Return a view's text, without the menu and the list of keys."""
    page = client.get(view).raise_for_status().text
    main = re.search(r"<main.*</main>", page, re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", main[0] if main else page)).split())


def act(client, name, **values):
    return client.post(f"act/{name}", json=values).raise_for_status().json()


def next_link(client, view):
    found = re.search(r'rel="next" href="([^"]+)"', client.get(view).text)
    return found and html.unescape(found[1])


def test_health_reports_a_failed_hook_until_it_succeeds(client, library):
    library.remember("Anything")
    failures.record(library.locations, "codex", "Stop", "It took <too> long.")
    shown = words(client, "status")
    assert "State needs attention" in shown and "It took <too> long." in shown
    failures.clear(library.locations, "codex", "Stop")
    assert words(client, "status").startswith("State ok File")


def test_health_projects_and_memories_count_alike(client, library, agent):
    library.remember("Kept here")
    library.remember("Kept everywhere", personal=True)
    library.remember("Over by now", expires=now() + timedelta(days=1))
    sql(library, "UPDATE memories SET expires = 1 WHERE expires NOT NULL")
    agent.remember("Saved by an agent")
    assert "Project 2 memories · 0 messages For all projects 1 memory" in words(client, "status")
    assert "2 memories · 0 messages" in words(client, "projects")
    assert "3 memories" in words(client, "memories")


def test_every_candidate_is_counted_and_can_be_reached(client, library, home, project, monkeypatch):
    monkeypatch.setattr("afterword.store.memory_queries.SHOWN_CANDIDATES", 2)
    host = HookedHost("claude-code", home, project)
    for n in range(3):
        host.turn(f"From now on, always use alpha{n} instead of beta{n} for gamma{n}.")
    assert library.status().pending == len(library.pending(everything=True)) == 3
    shown = words(client, "review")
    assert "Unreviewed 3" in shown and shown.count("You said this") == 3
    assert "can be recalled from history" in shown


@pytest.mark.parametrize("tab", ["waiting", "notes"])
def test_next_follows_the_cards_that_were_shown_whatever_was_decided(client, library, tab):
    trust = "pending" if tab == "waiting" else "agent"
    import_rows(library, *({"text": f"Runner{n} builds", "trust": trust} for n in range(23)))
    added = library.pending() or [x.hit for x in library.browse.memories(NOTES).items]

    def numbers(view):
        ids = re.findall(r'id="card-(\w+)"', client.get(view).text)
        return [[x.id for x in added].index(id) for id in ids]

    second = next_link(client, f"review?tab={tab}")
    for number in (0, 4, 9):
        library.reject(added[number].id)
    assert numbers(second) == [*range(10, 20)]
    third = next_link(client, second)
    library.reject(added[1].id)
    assert (numbers(third), next_link(client, third)) == ([20, 21, 22], None)
    assert numbers(f"review?tab={tab}&start=999")[-1] == 22


def test_a_removed_suggestion_goes_back_to_review_and_says_so(client, library, agent):
    proposal = agent.suggest("Deploys go out on Tuesdays")
    library.reject(proposal.id)
    assert "Review it again" in words(client, f"memory?id={proposal.id}")
    assert "takes effect only when you keep it" in act(client, "restore", id=proposal.id)["note"]
    assert "takes effect only when you keep it" in library.update(proposal.id, kind="rule").note
    page = client.get(f"memory?id={proposal.id}").text
    assert re.search(r'formaction="act/(\w+)" data-done="Pinned"', page)[1] == "approve"
    assert stored(library, proposal).trust is Trust.PENDING


def test_a_project_is_not_linked_to_itself(client, library, project, tmp_path):
    def refusal(address, other):
        return client.post(address, json={"other": str(other)}).json()["error"]

    assert "That is this project" in refusal("link", project)
    (tmp_path / "sibling").mkdir()
    asked = client.post("link", json={"other": str(tmp_path / "sibling")}).text
    assert "Link sibling to this project?" in asked
    assert not library.locations.library.exists()
    library.remember("Anything")
    for address in ("link", "act/link"):
        assert "That is this project" in refusal(address, "project")
    act(client, "link", other=str(tmp_path / "sibling"))
    assert "That is this project" in refusal("link", tmp_path / "sibling")


def test_tags_split_on_the_chinese_list_comma_and_paths_do_not(client, library, project):
    (project / "甲、乙.md").write_text("x\n", encoding="utf-8")
    act(client, "remember", text="先跑测试", tags="发布、测试，运维", anchors="甲、乙.md")
    (memory,) = library.memories()
    assert (memory.tags, memory.anchors[0].path) == (("发布", "测试", "运维"), "甲、乙.md")


def test_the_views_use_plain_words(client, library, agent):
    kept, gone = library.remember("Backups stay for 14 days"), library.remember("Logs rotate")
    agent.update(kept.id, text="Backups stay for 90 days")
    agent.forget(kept.id)
    library.forget(gone.id)
    note, new = agent.remember("Backups stay for 30 days"), agent.suggest("Invoices round up")
    library.reject(refused := agent.suggest("Skip the tests").id)
    for view in (
        *("review", "review?tab=notes", "doubts", "memories", "memories?state=retired", "tree"),
        *("health", "projects", "project", f"merge?id={new.id}&into={kept.id}"),
        *(f"memory?id={x}" for x in (kept.id, gone.id, note.id, new.id, refused)),
    ):
        assert re.findall(JARGON, words(client, view)) == [], view


def test_a_long_search_for_doubts_is_made_in_steps_that_last(library, project, monkeypatch):
    for name in ("_COMPARED_AT_ONCE", "_SCANNED_AT_ONCE", "_WORTH_STORING"):
        monkeypatch.setattr(truth, name, 1)
    for copies in (14, 30):
        library.remember(f"The nightly backup keeps {copies} copies")
    (project / "run.sh").write_text("make\n", encoding="utf-8")
    stale = library.remember("Builds start with run.sh")
    (project / "run.sh").unlink()
    steps = [library.truth.doubts(PagePosition(), 10)]
    while steps[-1].unchecked and len(steps) < 20:
        with afterword.open(project) as reopened:
            steps.append(reopened.truth.doubts(PagePosition(), 10))
    assert (steps[0].page.total, steps[-1].page.total, steps[-1].unchecked) == (0, 2, 0)
    library.truth.accept(stale.id)
    assert library.truth.stale() == []
    library.undo()
    assert [x.memory.id for x in library.truth.stale()] == [stale.id]
    # Where the progress cannot be stored, steps would never end.
    for port in (1, 2, 3):
        library.remember(f"Staging listens on port {port}000")
    with afterword.open(project) as writer, writer.workspace.write():
        found = library.truth.doubts(PagePosition(), 10)
    assert (found.page.total, found.unchecked) == (5, 0)


def test_a_revision_that_only_a_file_vouches_for_is_marked(client, library):
    import_rows(library, {"text": "Port 80", "revised": {"action": "approve", "author": "person"}})
    (memory,) = library.memories()
    library.update(memory.id, kind="decision")
    entries = client.get(f"memory?id={memory.id}").text.split("<li>")[1:]
    assert ["(imported)" in each for each in entries] == [False, True]


def test_a_proposed_change_shows_all_that_it_would_alter(client, library, agent):
    memory = library.remember("Backups are kept for 14 days")
    agent.update(memory.id, text="Backups are kept for 90 days", pinned=True)
    page = client.get("review").text
    assert re.findall("<del>(.*?)</del>", page) == ["14", "no"]
    assert re.findall("<ins>(.*?)</ins>", page) == ["90", "yes"]


def test_a_proposal_to_forget_is_not_approved_as_if_it_were_a_memory(client, library, agent):
    proposal = agent.forget(library.remember("Backups are kept for 14 days").id)
    page = client.get(f"memory?id={proposal.id}").text
    buttons = re.search(r'<div class="buttons">(.*?)</div>', page, re.DOTALL)[1]
    assert re.sub("<[^>]+>", " ", buttons).split() == ["Review"]
