"""Recall from a TencentDB database, in both layouts."""

import hashlib
import subprocess
import sys

import pytest
from support.legacy import build, row, traces
from support.library import texts

import afterword
from afterword.agent.notices import recall_notice
from afterword.agent.tools.default import find_tool
from afterword.errors import NotFound, Refused
from afterword.projects import tencentdb_sources
from afterword.recall.sources import tencentdb
from afterword.settings import Settings

PORT = "The staging gateway listens on port 8443 behind Envoy"
CHINESE = "订单服务的数据库用Postgres，每天凌晨三点备份"
SAID = "We keep invoice exports in the glacier bucket for seven years"
ANSWERED = "The nightly reconciliation cron retries failed payouts twice"
PRIVATE = "The payroll ledger is reconciled by Ingrid"
TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
ROWS = [
    row(PORT),
    row(CHINESE, time="2026/04/10 12:00"),
    row(SAID, role="user", time="2026-05-01T12:00:00Z"),
    row(ANSWERED, role="assistant", time="2026-05-01T12:01:00Z"),
    row(PRIVATE, key="payroll"),
    row(f"The release robot signs in with {TOKEN}"),
    row("Привет from the Zürich office, see parseHttpHeader"),
]


@pytest.fixture(params=["A", "B"])
def file(request, library, tmp_path):
    path = build(tmp_path / "old" / "vectors.db", request.param, ROWS)
    tencentdb_sources.bind(library.workspace, path, ["shop"])
    return path


def bound(library, tmp_path, rows):
    path = build(tmp_path / "old" / "vectors.db", "B", rows)
    tencentdb_sources.bind(library.workspace, path, ["shop"])
    return path


def test_a_hit_is_external_dated_and_can_be_shown_but_not_changed(library, agent, file):
    before = traces(file)
    (hit,) = agent.recall("staging port")
    assert (hit.text, hit.trust, hit.kind, hit.date) == (
        PORT,
        "external",
        "legacy fact",
        "2026-03-05",
    )
    assert (hit.ref, hit.scope) == ("mem_" + hashlib.sha256(b"l1\0r0").hexdigest()[:16], "project")
    assert [library.show(x).record.text for x in (hit.id, hit.short_id, hit.ref)] == [PORT] * 3
    assert PORT in find_tool("memory_show", Settings()).handler(agent, id=hit.short_id).text
    with pytest.raises(Refused, match="only read"):
        library.forget(hit.id)
    assert traces(file) == before


def test_words_are_found_however_the_file_indexed_them(library, file):
    for query in ("数据库什么时候备份", "凌晨", "订", "postgres"):
        assert texts(library.recall(query)) == [CHINESE], query
    assert texts(library.recall("retry payout")) == [ANSWERED]
    for query in ("привет", "Zürich", "header"):
        assert texts(library.recall(query)) == [ROWS[-1][0]], query
    for query in ('gateway" OR content:* NEAR(', "gateway'; -- %_[a-z]*", "c++ gateway 1.4 c#"):
        hits = library.recall(query)
        assert (texts(hits), hits.faults) == ([PORT], ()), query


def test_only_bound_sources_are_seen_and_only_in_their_project(library, file, tmp_path):
    assert library.recall("payroll ledger") == []
    with pytest.raises(NotFound):
        library.show(hashlib.sha256(b"l1\0r4").hexdigest()[:16])
    assert library.recall("staging port", scope="personal") == []
    (hit,) = library.recall("staging port", scope="project")
    with afterword.open(tmp_path) as other:
        assert other.recall("staging port") == []
        with pytest.raises(NotFound):
            other.show(hit.id)


def test_dates(library, file):
    assert texts(library.recall(date="2026-05-01")) == [SAID, ANSWERED]
    assert texts(library.recall(date="2026-04-10")) == [CHINESE]
    assert texts(library.recall("gateway glacier", date="2026-03-01..2026-03-31")) == [PORT]


def test_secrets_are_redacted_and_cannot_be_searched_for(library, file):
    (hit,) = library.recall("release robot")
    assert "[redacted]" in hit.text
    assert TOKEN not in repr(hit) + repr(library.show(hit.id))
    assert library.recall(TOKEN[4:]) == library.recall(TOKEN) == []


def test_automatic_recall_is_labelled_and_gated(library, file):
    context = library.context("Which port does the staging gateway listen on?")
    assert texts(context.hits) == [PORT]
    assert '2026-03-05 external legacy fact "mem_' in context.text
    assert texts(library.context("订单服务的数据库什么时候备份").hits) == [CHINESE]
    assert texts(library.context("How long are invoice exports kept in glacier?").hits) == [SAID]
    for prompt in ("Write a quicksort and port it to Rust", "ok", ANSWERED):
        assert library.context(prompt).hits == (), prompt


def test_the_library_takes_precedence(library, tmp_path):
    bound(library, tmp_path, ROWS)
    prompt = "Which port does the staging gateway listen on?"
    outcome = library.remember(PORT)
    assert [hit.trust for hit in library.context(prompt).hits] == ["confirmed"]
    library.forget(outcome.id)
    assert library.context(prompt).hits == ()


def test_with_the_model_it_is_ranked_and_gated_by_cosine_too(with_model, library, tmp_path):
    bound(library, tmp_path, ROWS)
    library.remember("The staging area of the warehouse is swept on Fridays")
    best = library.recall("which port does staging listen on")[0]
    assert (best.text, best.why["meaning"] > 0) == (PORT, True)
    for whose in ("the", "our"):
        prompt = f"Which port does {whose} staging gateway listen on?"
        assert texts(library.context(prompt).hits) == [PORT]
    assert library.context("Write a quicksort and port it to Rust").hits == ()


def test_no_crowd_of_other_rows_hides_a_match(library, tmp_path):
    crowd = [row(f"port {n}", key="other") for n in range(300)]
    crowd += [row(f"import the portal {n}") for n in range(300)]
    bound(library, tmp_path, [row(PORT), *crowd])
    assert texts(library.recall("port")) == [PORT]


def test_long_huge_and_undated_rows(library, tmp_path):
    long, huge = "filler " * 9000 + "heron", "heron " * 400_000
    bound(library, tmp_path, [row(long, time="soon"), row(huge), row("")])
    hits = library.recall("heron")
    assert (texts(hits), hits.faults) == ([long], ())


@pytest.mark.parametrize("state", ["not connected", "corrupt", "timeout"])
def test_a_failure_is_named_and_the_rest_answers(library, tmp_path, monkeypatch, state):
    file = bound(library, tmp_path, ROWS)
    (hit,) = library.recall("staging port")
    library.remember("Staging is reset on Mondays")
    if state == "timeout":
        monkeypatch.setattr(
            "afterword.api.reader.TencentDBRetriever", lambda _: tencentdb.TencentDBRetriever(0)
        )
    elif state == "corrupt":
        file.write_bytes(b"x" * 5000)
    else:
        file.unlink()
    hits, context = library.recall("staging port"), library.context("When is staging reset?")
    assert texts(hits) == texts(context.hits) == ["Staging is reset on Mondays"]
    assert [f"left out ({state})" in x for x in (*hits.faults, *context.faults)] == [True, True]
    assert f"left out ({state})." in recall_notice("1 found", context).text
    if state != "timeout":
        with pytest.raises(NotFound, match=state):
            library.show(hit.id)


def test_bindings_follow_links_rebuilds_and_deletion(library, tmp_path):
    file = bound(library, tmp_path, ROWS)
    (tmp_path / "second").mkdir()
    with afterword.open(tmp_path / "second") as second:
        second.remember("Something else")
        second.projects.link_into_current(str(library.workspace.cwd))
        second.rebuild()
        assert texts(second.recall("gateway")) == [PORT]
        second.projects.unlink_member(next(iter(second.projects.linked())))
        assert (second.recall("gateway"), texts(library.recall("gateway"))) == ([], [PORT])
    library.projects.delete(named="project")
    assert [x.projects for x in tencentdb_sources.listing(library.workspace, file)[0].sources] == [
        (),
        (),
    ]


def test_its_text_is_never_stored(library, agent, tmp_path):
    bound(library, tmp_path, ROWS)
    assert (
        agent.recall("gateway") and agent.context("Which port does the staging gateway use?").hits
    )
    with library.workspace.read_unchecked() as txn:
        execute = txn.tables.connection.execute
        names = execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
        stored = repr([execute(f"SELECT * FROM {name}").fetchall() for (name,) in names])
    assert "shop" in stored
    assert "envoy" not in stored.lower()


def test_without_a_binding_its_reader_is_not_imported(library, project):
    library.remember(PORT)
    program = """import afterword, sys
with afterword.open() as x: x.recall("port"), x.context("staging port"), x.status()
print([name for name in sys.modules if name.endswith(("tencentdb_search", "readonly_sqlite"))])"""
    command = [sys.executable, "-c", program]
    assert subprocess.check_output(command, cwd=project, encoding="utf-8", timeout=60) == "[]\n"
