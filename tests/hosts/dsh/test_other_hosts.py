"""One library for every host."""

from support.hooks import HookedHost, context_of
from support.mcp_client import wire

FACT = "Staging listens on port 8443"
QUESTION = "Which port does staging listen on?"


def test_a_fact_from_the_harness_reaches_a_hook_and_an_mcp_client(harness, home, monkeypatch):
    monkeypatch.setenv("AFTERWORD_RECALL_TIMEOUT", "60")
    harness.mount()
    said = harness.run(f"remember: {FACT}")
    # The turn's end, which stores the fact, comes before this in the engine's pipe.
    harness.run("Thanks", session_id=said.session_id)

    host = HookedHost("claude-code", home, harness.cwd)
    injected = context_of(host.run(host.event("UserPromptSubmit", prompt=QUESTION)))
    with wire(harness.cwd) as client:
        found = client.call("memory_recall", query=QUESTION)["content"][0]["text"]
    assert all(f'confirmed fact: "{FACT}"' in text for text in (injected, found))
