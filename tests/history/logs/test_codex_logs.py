import pytest
from support.logs import codex_fork, codex_rows, gaps, identities, outline, said, write_rows

from afterword.history.logs import read_log
from afterword.history.logs.tail import read_tail

TURNS = [("yes", "Done."), ("yes", "Done.")]


def event(kind, **fields):
    return {"type": "event_msg", "payload": {"type": kind, **fields}}


@pytest.mark.parametrize("turn_ids", [True, False])
def test_every_form_gives_the_same_messages(read, turn_ids):
    old, new, both = (
        read(codex_rows(TURNS, form=form, turn_ids=turn_ids)) for form in ("old", "new", "both")
    )
    assert old == new == both


def test_a_session_resumed_in_the_new_form_keeps_a_repeated_message(read):
    rows = codex_rows(TURNS[:1], form="old", turn_ids=False) + codex_rows(TURNS[:1])[1:]
    assert len(set(identities(read(rows)))) == 4


@pytest.mark.parametrize("options", [{}, {"form": "old"}, {"form": "old", "turn_ids": False}])
def test_a_fork_of_a_fork_repeats_its_ancestors_keys(read, options):
    parent = codex_rows(TURNS, **options)
    child = codex_fork(parent, TURNS[:1], session="child", **options)
    items = read(codex_fork(child, TURNS[:1], session="grandchild", **options))
    assert (items[0].session, items[0].parent) == ("grandchild", "child")
    assert identities(items)[:4] == identities(read(parent))
    assert identities(items)[:6] == identities(read(child))
    assert len(set(identities(items))) == 8


def test_a_fork_and_its_parent_can_go_on_with_the_same_words(read):
    fork = codex_fork(codex_rows(TURNS[:1]), TURNS[:1])
    assert len({*identities(read(fork)), *identities(read(codex_rows(TURNS)))}) == 6


def test_replayed_messages_keep_the_time_of_their_turn(read):
    parent = codex_rows(TURNS)
    assert said(read(codex_fork(parent, [])))[2].time == said(read(parent))[2].time


def test_a_message_typed_mid_turn_starts_no_turn(read):
    rows = codex_rows(TURNS[:1], form="old")
    rows.insert(4, event("user_message", message="no, wait"))
    assert outline(read(rows)) == ["|", "yes", "no, wait", "Done."]


def test_context_and_hook_prompts_are_not_the_persons(read):
    editor = "# Context from my IDE setup:\n\n## Open tabs:\n- a.py\n\n## My request for Codex:\ngo"
    rows = codex_rows([(editor, "Done.")])
    rows += [
        {"type": "response_item", "payload": {"role": "user", "content": "# AGENTS.md"}},
        event("item_completed", item={"type": "HookPrompt", "fragments": [{"text": "Save."}]}),
        event("agent_reasoning", text="Hm."),
    ]
    items = read(rows)
    assert (outline(items), gaps(items)) == (["|", "go", "Done."], [])


def test_only_unknown_rows_are_reported(read):
    rows = [{"type": "a", "payload": {}}, event("b"), event("item_completed", item={"type": "C"})]
    assert [gap.detail for gap in read(rows)] == ["a", "event_msg/b", "item_completed/C"]


def test_replies_in_no_known_form_are_reported(read):
    rows = [row for row in codex_rows(TURNS) if row["type"] != "event_msg"]
    assert [gap.reason for gap in gaps(read(rows))] == ["unsupported format"]


def test_a_rollout_without_its_header_is_still_read(read):
    items = read(codex_rows(TURNS)[1:])
    assert (items[0].host, items[0].cwd) == ("codex", None)
    assert said(items) == said(read(codex_rows(TURNS)))


def test_the_tail_of_a_rollout_without_a_header_reads_each_message_once(tmp_path):
    rows = codex_rows([("Which port?", "8443.")], form="old", turn_ids=False)
    path = write_rows(tmp_path / "log.jsonl", [x for x in rows if x["type"] == "event_msg"])
    header, *items = read_log(path)
    assert read_tail(path, header, 0).turns == [said(items)]
