import pytest
from support.logs import claude_queued, claude_rows, gaps, identities, outline

TURNS = [("use nox", "Done.")]


def user(content, **fields):
    return {"type": "user", "uuid": "u9", "message": {"content": content}, **fields}


def assistant(content, **message):
    return {"type": "assistant", "uuid": "a9", "message": {"content": content, **message}}


def test_a_message_typed_mid_turn_is_kept_and_starts_no_turn(read):
    prompt, reply = claude_rows(TURNS)
    items = read([prompt, claude_queued("no, keep the old endpoint"), reply])
    assert outline(items) == ["|", "use nox", "no, keep the old endpoint", "Done."]


def test_queued_messages_without_ids_have_keys_of_their_own(read):
    def rows(session):
        prompt, reply = claude_rows(TURNS, session=session)
        return [prompt, claude_queued("no"), claude_queued("no"), reply, claude_queued("no")]

    first = identities(read(rows("s1")))
    assert len({*first, *identities(read(rows("s2")))}) == 10
    fork = [{"type": "summary"}, *(row | {"sessionId": "fork"} for row in rows("s1"))]
    assert identities(read(fork)) == first


def test_a_fork_with_new_ids_keeps_the_keys(read):
    rows = claude_rows(TURNS)
    fork = [
        row | {"uuid": f"new{n}", "forkedFrom": {"sessionId": "s1", "messageUuid": row["uuid"]}}
        for n, row in enumerate(rows)
    ]
    assert read(fork)[0].parent == "s1"
    assert identities(read(fork)) == identities(read(rows))


@pytest.mark.parametrize(
    "row",
    [
        user("x", isMeta=True),
        user("x", isSidechain=True),
        user("x", isCompactSummary=True),
        user("x", origin={"kind": "task-notification"}),
        user([{"type": "tool_result", "content": "x"}]),
        user([{"type": "image", "source": {}}]),
        user("[Request interrupted by user for tool use]"),
        user("<bash-stdout>x</bash-stdout><bash-stderr></bash-stderr>"),
        assistant([{"type": "thinking", "thinking": "x"}, {"type": "tool_use"}]),
        assistant("No response requested.", model="<synthetic>"),
        claude_queued("x", commandMode="task-notification"),
        claude_queued("x", origin={"kind": "peer"}),
        {"type": "attachment", "attachment": {"type": "hook_additional_context", "content": "x"}},
        {"type": "system", "subtype": "compact_boundary"},
    ],
)
def test_rows_that_nobody_said_are_skipped_silently(read, row):
    items = read([row, *claude_rows(TURNS), row])
    assert outline(items) == ["|", *TURNS[0]]
    assert not items[0].is_subagent
    assert not gaps(items)


def test_only_bookkeeping_gives_nothing(read):
    assert read([{"type": "summary", "summary": "x"}, {"type": "file-history-snapshot"}]) == []


def test_the_header_has_the_directory_that_the_session_began_in(read):
    prompt, reply = claude_rows(TURNS)
    assert read([prompt, reply | {"cwd": "/srv/demo/docs"}])[0].cwd == "/srv/demo"
