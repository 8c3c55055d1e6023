"""Hand-off excerpts: where the last session on this branch stopped."""

import pytest
from support.history import harvest

STOPPED = """Watching works for created and deleted files. Two things are left:

- Rename events are ignored, so the old path stays in the index
- There is no debounce for editor saves"""


def work(past, reply=STOPPED, **options):
    log = past.log(**options)
    log.user("handle the file events")
    log.result(log.use("Edit", file_path=str(past.project / "src/watch.rs")))
    log.reply(reply)
    log.turn(
        "commit", "Committed as abc1234 on the branch, and the working tree is clean again now."
    )
    past.read(log)
    return log


def test_it_says_what_was_done_what_is_open_and_the_files(past):
    work(past)
    start = past.start()
    assert 'the assistant said: "Watching works for created and deleted files."' in start
    assert 'left open: "There is no debounce for editor saves"' in start
    assert 'edited: "src/watch.rs"' in start


def test_all_under_a_heading_of_open_work_is_open(past):
    work(
        past, "## Working\n\n- Positive buckets merge\n\n## Not finished\n\nNegative ones are lost."
    )
    assert '"Positive buckets merge"; left open: "Negative ones are lost."' in past.start()


def test_in_chinese(past):
    work(past, "先提交了一版。\n\n- 已完成：打散函数\n- 没完成：还没接进调度")
    assert 'left open: "没完成：还没接进调度"' in past.start()


def test_only_the_last_session_of_this_branch_hands_off(past):
    work(past, "The parser reads nested tables now, and keeps the order of their keys too.", days=9)
    work(past, days=5)
    work(
        past,
        "The tax module is half rewritten, and its rounding is still missing.",
        branch="tax",
        days=2,
    )
    start = past.start()
    assert ("debounce" in start, "parser" in start, "tax module" in start) == (True, False, False)
    past.switch("tax")
    assert "tax module" in past.start()
    past.switch("new")
    assert "hand-off" not in past.start()


@pytest.mark.parametrize("by", ["the same session", "another branch's session", "a commit"])
def test_a_finished_step_leaves_it(past, by):
    log, done = (
        work(past),
        "Added a debounce of 200 ms for editor saves, because they come in bursts.",
    )
    if by == "a commit":
        past.commit(done)
        harvest(past.library)
    elif by == "the same session":
        log.turn("do the second", done)
        past.read(log)
    else:
        past.session(("smooth out the bursts", done), days=1, branch="other")
    start = past.start()
    assert ("Rename events" in start, "no debounce" in start) == (True, False)


def test_a_finished_next_step_leaves_the_brief(past, agent):
    agent.remember("Add a debounce for editor saves", kind="next")
    assert "debounce" in past.start()
    past.host().turn("go on with the watcher", "Added the debounce, so editor saves write once.")
    assert "agent next" not in past.start()


def test_a_script_does_not_displace_the_persons(past):
    work(past)
    work(
        past,
        "The nightly job bumped eleven dependencies, and all checks pass.",
        days=1,
        entrypoint="sdk-cli",
    )
    assert "debounce" in past.start()


def test_after_a_compaction_it_is_the_sessions_own_and_instructions_come_again(past):
    past.session("From now on, always use pnpm in this repo, never npm.")
    host = past.host()
    assert "always use pnpm" in host.start()
    host.turn("handle the file events", STOPPED)
    assert host.start("resume") == ""
    again = host.start("compact")
    assert ("always use pnpm" in again, "no debounce" in again) == (True, True)


def test_a_step_that_is_only_mentioned_stays(past):
    work(past)
    reply = "It writes twice because there is no debounce for editor saves. I changed nothing."
    past.session(("why does it write twice?", reply), days=1, branch="other")
    assert "no debounce" in past.start()
