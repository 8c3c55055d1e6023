"""A prompt waits for the embedding model to load, within a bound."""

from afterword.embedding.encoder import Encoder

FACT = "Database migrations must be reviewed before they are deployed"
IN_CHINESE = "数据库迁移在部署之前需要审核吗？"


def test_a_new_engines_first_prompt_is_matched_by_meaning(library, start, with_model, monkeypatch):
    monkeypatch.setattr("afterword.agent.model_wait._BACKLOG_SECONDS", 60)
    library.remember(FACT)
    chat = start(recall_timeout=60, brief_bytes=0)
    chat.engine.after_reply("hello")
    assert FACT in chat.say(IN_CHINESE).text


def test_a_model_that_never_loads_delays_one_prompt(library, start, with_model, monkeypatch):
    waits = []
    library.remember(FACT)
    monkeypatch.setattr(Encoder, "_ensure_worker", lambda self: None)
    monkeypatch.setattr("afterword.agent.model_wait._poll", lambda *_: bool(waits.append(1)))
    chat = start()
    assert (chat.say(f"/nomem {FACT}").summaries, waits) == (["Memory: skipped"], [])
    assert FACT in chat.say("Are database migrations reviewed?").text
    assert waits
    waits.clear()
    assert (chat.say("Make the heading bold").summaries, waits) == (["Memory: no match"], [])
