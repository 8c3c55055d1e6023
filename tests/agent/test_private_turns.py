"""`#private` and `<private>` in a running engine."""

from support.harness_chat import Chat, history
from support.history import harvest, is_anywhere
from support.library import texts

NOTE = "The company is buying Zorblat in March"


def notes(library):
    with library.workspace.read() as txn:
        return texts(txn.tables.memories.live(txn.view))


def test_neither_the_agent_nor_its_subagent_saves_in_a_private_turn(record, library):
    chat = record()
    other, subagent = (Chat(chat.engine, chat.session["cwd"]) for _ in range(2))
    subagent.session["subagent"] = True
    chat.say("#private draft the memo")
    chat.steer("and keep it short")
    other.say("when do we release?")
    for each in (chat, subagent):
        assert "#private" in each.tool("memory_remember", text=NOTE)
    other.tool("memory_remember", text="Releases are cut on Tuesdays")
    chat.command("/remember Memos are signed by Legal")
    chat.answer("Drafted.")
    chat.goal_round("Tidy the invoices", 1)
    chat.tool("memory_remember", text="Invoices are rendered with Typst")
    assert len(notes(library)) == 3 and not is_anywhere(library, "Zorblat")


def test_a_marker_in_the_middle_undoes_the_turns_notes(record, library):
    chat = record()
    chat.say("when do we buy?")
    chat.tool("memory_remember", text="The company is buying nothing in March")
    chat.answer("Never.")
    chat.say("draft the memo")
    chat.tool("memory_remember", text=NOTE, supersedes=library.recall("buying")[0].short_id)
    assert notes(library) == [NOTE]
    chat.steer("#private")
    chat.answer("Drafted.")
    chat.command("/memory list")
    assert notes(library) == ["The company is buying nothing in March"]


def test_tagged_words_stay_out_after_a_restart_and_of_raw_copies(record, library):
    chat = record(capture="raw")
    chat.converse("Why is <private>Quistorp</private> not billed?", "Quistorp has no address.")
    again = record(session_id=chat.session["id"], capture="raw")
    again.say("fix it")
    assert "<private>" in again.tool("memory_remember", text="Quistorp needs an address")
    again.answer("Quistorp has one now.")
    again.command("/memory list")
    chat.write_log()
    harvest(library)
    assert history(library)[1::2] == ["[redacted] has no address.", "[redacted] has one now."]
    assert not is_anywhere(library, "Quistorp")
