"""The person's lines in the Harness engine's replies."""

from support.harness_chat import ids_in
from support.history import git, repository

import afterword

FACT, REMOTE = "Staging listens on port 8443", "https://git.example/me/shop.git"


def lines(chat, text, **options):
    chat.turn += 1
    message = {"id": f"m{chat.turn}", "kind": "user", "text": text}
    result = chat.send("step", messages=[message], **options)
    assert "project link" not in str(result["notices"])
    return [f"{x['label']} {x['detail']}".strip() for x in result.get("activity", [])]


def test_a_hint_waits_for_a_page_that_shows_it_and_comes_once(start, tmp_path):
    shop = repository(tmp_path / "quokka", REMOTE)
    with afterword.open(shop) as library:
        library.remember(FACT)
    git(shop, "remote", "set-url", "origin", "https://git.example/team/shop.git")
    blog = repository(tmp_path / "blog", REMOTE)
    chat = start(cwd=blog)
    assert lines(chat, "Make the heading bold") == []
    (hint,) = lines(chat, "Make it red", watched=True)
    assert "project link" in hint
    assert lines(start(cwd=blog), "Make it blue", watched=True) == []


def test_a_private_turn_and_each_write_of_a_tool_are_told(start):
    def told(name, **arguments):
        result = chat.send("tool", name=name, arguments=arguments, watched=True)
        return [(x["label"], x["detail"], x["tone"]) for x in result["activity"]]

    chat = start()
    assert told("memory_remember", text=FACT) == [("saved", f'"{FACT}"', "plain")]
    assert told("memory_recall", query="staging") == []
    assert "not in use yet" in told("memory_remember", text="Lint first", kind="rule")[0][0]
    assert told("memory_forget", id="0123abcd")[0][::2] == ("not changed.", "warning")
    held = ids_in(chat.say("remember: Invoices are rendered with Typst").text)[0]
    assert told("memory_update", id=held, place="distinct") == []
    assert "stays out of history" in lines(chat, "#private the wombat", watched=True)[0]
    refusal = ("not saved.", "You marked this turn as #private.", "warning")
    assert told("memory_remember", text="We buy Zorblat") == [refusal]
