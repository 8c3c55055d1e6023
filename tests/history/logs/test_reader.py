"""Behaviour that all session log formats share."""

import os
import subprocess
import sys
from functools import partial

import pytest
import zstandard
from support import logs
from support.logs import START, gaps, identities, outline, said, write_rows

from afterword.history.logs import SessionHeader, is_log, read_log
from afterword.text import jsonl

TURNS = [("use nox", "Done."), ("yes", "Done."), ("yes", "好的。")]
FORMATS = {
    "dsh": logs.harness_rows,
    "claude-code": logs.claude_rows,
    "codex new": logs.codex_rows,
    "codex old": partial(logs.codex_rows, form="old"),
    "codex both": partial(logs.codex_rows, form="both"),
    "codex earliest": partial(logs.codex_rows, form="old", turn_ids=False),
    "codex both unmarked": partial(logs.codex_rows, form="both", turn_ids=False),
}


@pytest.fixture(params=FORMATS)
def build(request):
    return FORMATS[request.param]


def reasons(items):
    return [gap.reason for gap in gaps(items)]


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("compressed", [False, True])
def test_a_log_under_any_name_gives_its_header_and_turns(read, kind, compressed):
    items = read(FORMATS[kind](TURNS, tool_output="42 passed"), compressed=compressed)
    assert items[0] == SessionHeader(kind.split()[0], "s1", "/srv/demo")
    assert outline(items) == [text for turn in TURNS for text in ("|", *turn)]
    assert [item.role for item in said(items)] == ["user", "assistant"] * 3
    assert said(items)[0].time == START
    assert not gaps(items)


def test_a_grown_log_keeps_its_keys(read, build):
    assert identities(read(build(TURNS)))[:4] == identities(read(build(TURNS[:2])))


def test_repeats_of_one_text_have_different_keys(read, build):
    both = identities(read(build(TURNS))) + identities(read(build(TURNS, session="s2")))
    assert len(set(both)) == 12


def test_a_subagents_log_gives_only_its_header(read, build):
    (header,) = read([b"{oops\n", *build(TURNS, subagent=True), {"type": "novel"}])
    assert header.is_subagent


def test_host_markup_is_not_conversation(read, build):
    turns = [
        ("<task-notification>job 4 done</task-notification>", "Seen."),
        ("<afterword-memory>Lint with ruff</afterword-memory> go on ", "Yes."),
        ("<ide_selection>x = 1</ide_selection>\nwhy <bash-input>a</bash-input>?", "So."),
        ('<hook_prompt hook_run_id="stop:1">Save a fact.</hook_prompt>', "Saved."),
    ]
    prompts = [item.text for item in said(read(build(turns))) if item.role == "user"]
    assert prompts == ["go on", "why <bash-input>a</bash-input>?"]


@pytest.mark.parametrize(
    "save",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\n" + data.replace(b"\n", b"\n \n"),
        lambda data: data.rstrip(),
    ],
)
def test_the_way_a_file_was_saved_changes_nothing(tmp_path, read, build, save):
    original = write_rows(tmp_path / "original", build(TURNS))
    assert read([save(original.read_bytes())]) == list(read_log(original))


def test_bad_rows_are_reported_after_the_header_and_reading_goes_on(read, build):
    rows = build(TURNS)
    items = read([b"{private words\n", *rows[:2], b"\xff\n", *rows[2:], b'{"type":"us'])
    assert isinstance(items[0], SessionHeader)
    assert len(said(items)) == 6
    assert [(gap.reason, gap.line) for gap in gaps(items)] == [
        ("malformed row", 1),
        ("malformed row", 4),
        ("torn row", len(rows) + 3),
    ]
    assert "private" not in repr(gaps(items))


def test_each_unknown_type_is_one_gap_that_quotes_nothing(read, build):
    novel = [{"type": "novel"}, {"type": "novel"}, {"type": "my own words"}, {"type": "x" * 999}]
    found = gaps(read([*build(TURNS), *novel]))
    assert [gap.detail for gap in found] == ["novel", "(unnamed)", "x" * 80]
    assert {gap.reason for gap in found} == {"unknown event"}


def test_gaps_are_bounded_and_say_so(read):
    noise = [row for number in range(500) for row in (b"{\n", {"type": f"t{number}"})]
    found = gaps(read([*logs.claude_rows(TURNS), *noise]))
    assert len(found) == 121
    assert "more rows" in found[-1].detail


def test_a_field_of_any_wrong_type_never_raises(read, build):
    def spoiled(value, wrong):
        yield wrong
        if isinstance(value, dict):
            for field, inner in value.items():
                yield from (value | {field: other} for other in spoiled(inner, wrong))
        elif isinstance(value, list) and value:
            yield from ([other] for other in spoiled(value[0], wrong))

    rows = build(TURNS[:1])
    for wrong in (None, 10**30, [[]], {"a": {}}):
        odd = [other for row in rows for other in spoiled(row, wrong)]
        assert outline(read([*rows, *odd]))[:3] == ["|", *TURNS[0]]


def test_half_a_surrogate_pair_is_replaced(read):
    row = b'{"type":"user","uuid":"u","message":{"content":"cut \\ud83d"}}\n'
    assert outline(read([row])) == ["|", "cut \ufffd"]


def test_a_row_without_a_time_takes_the_previous_rows_or_the_files(tmp_path):
    rows = logs.claude_rows(TURNS[:2])
    del rows[0]["timestamp"]
    rows[2]["timestamp"] = "soon"
    path = write_rows(tmp_path / "log", rows)
    os.utime(path, (1_700_000_000, 1_700_000_000))
    first, second, third, _ = said(read_log(path))
    assert first.time.timestamp() == 1_700_000_000
    assert third.time == second.time


def test_an_oversized_row_is_skipped(read, monkeypatch):
    monkeypatch.setattr(jsonl, "MAX_LINE_BYTES", 1000)
    items = read(logs.claude_rows([("x" * 2000, "Done.")]))
    assert (outline(items), reasons(items)) == (["|", "Done."], ["oversized row"])


@pytest.mark.parametrize("lost", [1, 20, 60])
def test_a_cut_off_frame_is_a_torn_row(tmp_path, read, lost):
    data = logs.harness_log(tmp_path / "a.zstd", TURNS).read_bytes()
    items = read([data[:-lost]])
    assert (len(said(items)), reasons(items)) == (6, ["torn row"])


def test_damaged_compression_keeps_what_came_before(tmp_path, read):
    data = logs.harness_log(tmp_path / "a.zstd", TURNS).read_bytes()
    items = read([data, b"not a frame"])
    assert (len(said(items)), reasons(items)) == (6, ["read failure"])


@pytest.mark.parametrize("filler", [b"\n", b"x"])
def test_a_small_file_that_expands_hugely_is_a_gap(tmp_path, read, filler):
    data = logs.harness_log(tmp_path / "a.zstd", TURNS).read_bytes()
    items = read([data, zstandard.compress(filler * 2**24) * 600])
    assert (len(said(items)), reasons(items)[-1]) == (6, "read failure")


@pytest.mark.parametrize(
    "rows",
    [
        [{"text": "Lint with ruff", "type": "summary"}],
        [{"role": "user", "text": "hello"}],
        [{"a": 1}] * 99,
        [b"# Notes"],
        ['{"type":"summary"}\n'.encode("utf-16")],
    ],
)
def test_another_kind_of_file_is_not_a_log(tmp_path, read, rows):
    assert not is_log(write_rows(tmp_path / "a.jsonl", rows))
    assert reasons(read(rows)) == ["unsupported format"]


@pytest.mark.parametrize("name", ["a.txt", "a.zst"])
def test_a_log_is_told_by_its_content(tmp_path, build, name):
    assert is_log(write_rows(tmp_path / name, build(TURNS)))


def test_an_empty_file_gives_nothing(read):
    assert read([]) == read([b"\n\n"]) == []


def test_what_cannot_be_opened_is_a_read_failure(tmp_path):
    paths = [tmp_path / "missing", tmp_path]
    if hasattr(os, "mkfifo"):
        paths.append(tmp_path / "pipe")
        os.mkfifo(paths[-1])
    for path in paths:
        assert reasons(read_log(path)) == ["read failure"]
        assert not is_log(path)


@pytest.mark.parametrize("name", ["a.jsonl", "a.zstd"])
def test_progress_rises_to_the_size_of_the_file(tmp_path, name):
    path = logs.harness_log(tmp_path / name, TURNS, tool_output=os.urandom(200_000).hex())
    seen = []
    list(read_log(path, seen.append))
    assert len(seen) > 1
    assert seen == sorted(seen)
    assert seen[-1] == path.stat().st_size


def test_importing_the_readers_does_not_load_zstandard():
    code = "import sys, afterword.history.logs; sys.exit('zstandard' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
