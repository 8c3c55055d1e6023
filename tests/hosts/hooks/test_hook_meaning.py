"""Hooks beside a running engine, with the real model."""

import psutil
import pytest
from support.harness import wait_until
from support.hooks import HookedHost
from support.library import import_rows, message
from support.mcp_client import wire

from afterword.recall import semantic

FACT = "Database migrations must be reviewed before they are deployed"
IN_CHINESE = "数据库迁移在部署之前需要审核吗？"

pytestmark = pytest.mark.usefixtures("with_model")


def encoders():
    children = psutil.Process().children(recursive=True)
    alive = (each for each in children if each.status() != psutil.STATUS_ZOMBIE)
    return [each for each in alive if "afterword.embedding.worker" in each.cmdline()]


def test_hooks_share_the_one_model_of_the_engines_and_get_their_vectors(home, project, library):
    def lent(name):
        """The cosine needs the model, whatever the keywords find."""
        host = HookedHost(name, home, project)
        event = host.event("UserPromptSubmit", prompt=IN_CHINESE)
        output = host.run(event, env={"PYTHONPROFILEIMPORTTIME": "1"})
        return FACT in str(output) and " numpy" in host.stderr

    with wire(project, client="codex") as first, wire(project) as second:
        # Neither engine has been called, and there is no library until this turn.
        HookedHost("codex", home, project).turn(f"remember: {FACT}")
        wait_until(lambda: library.status().unembedded == 0, "an engine to embed the turn")
        wait_until(lambda: lent("claude-code") and lent("codex"), "the hooks to borrow")
        (encoder,) = encoders()
        assert encoder.ppid() == first.process.pid
        assert psutil.Process(first.process.pid).net_connections("inet") == []

        first.process.kill()
        wait_until(
            lambda: lent("claude-code") and [x.ppid() for x in encoders()] == [second.process.pid],
            "the other engine to take over",
        )
    assert not lent("claude-code")
    assert encoders() == []


def test_of_a_large_history_a_hook_reads_only_the_keyword_candidates(
    home, project, library, monkeypatch
):
    import_rows(library, message(FACT), message("Make the heading bold"), message("Use tabs"))
    monkeypatch.setattr(semantic, "_MAX_ONE_SHOT_VECTORS", 2)
    monkeypatch.setattr(semantic, "HOOK_WAIT_SECONDS", 60)
    held = []
    close = semantic.Embedder.close

    def counting(self):
        if cache := self._caches.get("excerpt"):
            held.append(cache._count)
        close(self)

    monkeypatch.setattr(semantic.Embedder, "close", counting)
    with wire(project) as engine:
        engine.call("memory_tree")
        host = HookedHost("claude-code", home, project)
        assert FACT in host.ask("Can I deploy the database migrations now?")
    # The exchange and the possible instruction of that one message.
    assert held == [2]
