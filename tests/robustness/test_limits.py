"""Each limit, at its edge and one step past it, in a process whose memory is capped."""

import json
import os

import pytest
import zstandard
from support.confinement import MIB, capped
from support.forks import STRESS
from support.history import TURNS, faults, flat, history, reasons
from support.library import as_agent, configure, message, texts
from support.logs import claude_rows, write_rows

import afterword
from afterword.agent.tools.default import DEFAULT_TOOLS
from afterword.errors import InvalidInput
from afterword.text.token_estimate import estimate_tokens

SMALL_CAP, LINE_CAP = 128 * MIB, 384 * MIB
LINE = 64 * MIB
FACT, QUESTION = "Staging uses port 8443", "Which port does staging use?"


@pytest.fixture
def within(project):
    """Runs `trial(library)` under a cap. Meeting the cap fails the test."""

    def run(cap, trial):
        def work():
            with afterword.open(project) as library:
                trial(library)
                assert faults(library) == []

        capped(cap, work)

    return run


def test_the_cap_is_enforced():
    with pytest.raises(AssertionError, match="MemoryError"):
        capped(SMALL_CAP, lambda: len(bytearray(2 * SMALL_CAP)))


@pytest.mark.parametrize(
    ("at", "past"),
    [
        ({"text": "é " * 21845 + "x"}, {"text": "é " * 21845 + "xx"}),
        ({"text": "Note", "title": "题" * 200}, {"text": "Note", "title": "题" * 201}),
    ],
    ids=["text", "title"],
)
def test_a_memory_is_refused_whole(within, tmp_path, at, past):
    def trial(library):
        with pytest.raises(InvalidInput, match="limit"):
            library.remember(**past)
        assert library.status().state == "not connected"
        stored = library.remember(**at)
        with pytest.raises(InvalidInput, match="limit"):
            library.update(stored.id, **past)
        # An import shortens a long title and keeps its words in the text.
        report = library.import_file(write_rows(tmp_path / "rows.jsonl", [past]), dry_run=True)
        assert (report.failed, report.imported) == ((0, 1) if "title" in past else (1, 0))
        (memory,) = library.memories()
        assert {name: getattr(memory, name) for name in at} == at

    within(SMALL_CAP, trial)


@pytest.mark.parametrize("is_log", [False, True])
@pytest.mark.parametrize("extra", ["", "é"])
def test_a_message_is_cut_past_one_mebibyte(within, project, tmp_path, extra, is_log):
    text = "kiln".ljust(MIB - 1) + "x"
    rows = claude_rows([(text + extra, "Noted.")], cwd=project)
    path = write_rows(tmp_path / "rows.jsonl", rows if is_log else [message(text + extra)])

    def trial(library):
        outcomes = [each.outcome for each in library.import_file(path).reasons]
        assert outcomes == ["gap" if is_log else "altered"] * len(extra)
        assert reasons(library) == ["cut message"] * len(extra)
        assert history(library)[0] == text

    within(SMALL_CAP, trial)


def file_with_long_line(path, rows, size):
    """The second row is padded to `size`. Far past the limit it is a hole, which takes no disk."""
    first, second, *rest = (json.dumps(row).encode() for row in rows)
    with path.open("wb") as file:
        file.write(first + b"\n")
        if size > 2 * LINE:
            file.seek(size, os.SEEK_CUR)
        else:
            file.write((second[:-1] + b', "pad": "').ljust(size - 2, b"x") + b'"}')
        file.write(b"\r\n" + b"\n".join(rest) + b"\n")
    return path


@pytest.mark.parametrize("is_log", [False, True])
@pytest.mark.parametrize(
    ("size", "cap"),
    [(LINE, LINE_CAP), (LINE + 1, SMALL_CAP), ((32 if STRESS else 4) * LINE, SMALL_CAP)],
    ids=["at", "just past", "far past"],
)
def test_a_line_is_skipped_past_64_mebibytes(within, project, tmp_path, size, cap, is_log):
    said = flat(TURNS)
    rows = claude_rows(TURNS, cwd=project) if is_log else [message(x) for x in said]
    path = file_with_long_line(tmp_path / "rows.jsonl", rows, size)

    def trial(library):
        report = library.import_file(path)
        assert sorted(history(library)) == sorted(said if size == LINE else said[:1] + said[2:])
        if is_log:
            assert reasons(library) == ["oversized row"] * (size > LINE)
        else:
            failed = [x.places for x in report.reasons if "64 MiB" in x.reason]
            assert failed == [["line 2"]] * (size > LINE)

    try:
        within(cap, trial)
    finally:
        path.unlink()


BOMBS = {
    "one endless line": lambda: zstandard.compress(b"x" * 2**24) * 600,
    "blank lines": lambda: zstandard.compress(b"\n" * 2**24) * 600,
    "a row of empty objects": lambda: zstandard.compress(b'{"a":[' + b"{}," * 2**23 + b"{}]}\n"),
}


@pytest.mark.parametrize("bomb", BOMBS)
def test_a_small_file_that_expands_hugely_is_a_gap(within, project, tmp_path, bomb):
    path = write_rows(tmp_path / "log.jsonl.zstd", claude_rows(TURNS, cwd=project))
    with path.open("ab") as file:
        file.write(BOMBS[bomb]())
    assert path.stat().st_size < MIB

    def trial(library):
        library.import_file(path)
        assert history(library) == flat(TURNS)
        assert {"read failure", "malformed row"} & set(reasons(library))

    within(SMALL_CAP, trial)


def test_commas_in_a_text_do_not_count_as_values(within, project, tmp_path):
    rows = claude_rows(TURNS[:1], cwd=project, tool_output='"{[,\\' * 3_000_000)
    path = write_rows(tmp_path / "log.jsonl", rows)

    def trial(library):
        library.import_file(path)
        assert (history(library), reasons(library)) == (flat(TURNS[:1]), [])

    within(SMALL_CAP, trial)


@pytest.mark.parametrize("filler", ["log line\n", "x", "<system-reminder>"])
def test_a_prompt_may_have_any_size(within, filler):
    size = (64 if STRESS else 2) * MIB

    def trial(library):
        library.remember(FACT)
        prompt = filler * (size // len(filler)) + "\n" + QUESTION
        assert texts(library.context(prompt).hits) == texts(library.recall(prompt)) == [FACT]

    within(SMALL_CAP + 3 * size, trial)


@pytest.mark.usefixtures("with_model")
def test_128_tokens_of_a_query_are_embedded(within):
    def trial(library):
        def heeds_word_after(words):
            embed = library.workspace.runtime.embedder().embed
            cat, dog = (embed("the" + " the" * (words - 1) + x) for x in (" cat", " dog"))
            assert cat
            return cat != dog

        # Two of the tokens open and close the text.
        assert (heeds_word_after(125), heeds_word_after(126)) == (True, False)

    within(1024 * MIB, trial)


def search(library):
    (tool,) = (x for x in DEFAULT_TOOLS if x.name == "memory_recall")
    return tool.handler(as_agent(library), query="runner", limit=1000).text


def test_an_agents_search_is_cut_past_20_hits(within):
    def trial(library):
        for count in range(1, 22):
            library.remember(f"Runner {count} is ready")
            answer = search(library)
            assert (answer.count(" is ready"), "Cut to" in answer) == (min(count, 20), count > 20)

    within(SMALL_CAP, trial)


def is_whole(answer):
    return "is ready" in answer and "(a passage of it)" not in answer


def edge(library, answer_is_whole):
    """Makes the longest memory that is still shown whole. Returns what adds one byte to it."""
    memory = library.remember("Runner is ready", title="Runner")

    def resize(size):
        library.update(memory.id, text="Runner is ready " + "." * size)

    low, high = 1, 20_000
    while high - low > 1:
        resize(middle := (low + high) // 2)
        low, high = (middle, high) if answer_is_whole() else (low, middle)
    resize(low)
    return lambda: resize(high)


def test_an_agents_search_is_cut_past_12_kibibytes(within):
    def trial(library):
        grow = edge(library, lambda: is_whole(search(library)))
        # The rest is kept free for the lines that say what was cut or failed.
        assert 10 * 1024 < len(search(library).encode()) <= 12 * 1024
        assert "Cut to" not in search(library)
        grow()
        assert "(a passage of it)" in search(library)
        assert "Cut to" in search(library)

    within(SMALL_CAP, trial)


def test_automatic_recall_stops_at_5_hits(within):
    def trial(library):
        for count in range(1, 7):
            library.remember(f"Staging uses port {8440 + count} for service {'abcdef'[count - 1]}")
            assert len(library.context(QUESTION).hits) == min(count, 5)

    within(SMALL_CAP, trial)


@pytest.mark.parametrize(
    ("lifted", "measure", "limit"),
    [
        ({"recall_tokens": 16384}, lambda text: len(text.encode()), 3072),
        ({"recall_bytes": 65536}, estimate_tokens, 600),
    ],
    ids=["bytes", "tokens"],
)
def test_a_hit_shrinks_to_a_passage_past_the_budget(within, lifted, measure, limit):
    def trial(library):
        def injected():
            return library.context("Is the runner ready?").text

        configure(library, **lifted)
        grow = edge(library, lambda: is_whole(injected()))
        assert measure(injected()) == limit
        grow()
        assert "(a passage of it)" in injected()

    within(SMALL_CAP, trial)
