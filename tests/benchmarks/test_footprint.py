"""The benchmark of memory and of the backlog runs real sessions."""

import afterword
from benchmarks import footprint, libraries, report, sandbox

FACT = "The staging gateway listens on port 8443"


def test_sessions_share_one_model_and_embed_the_whole_backlog(models_dir, tmp_path):
    with sandbox.isolated(tmp_path, model=False), afterword.open(libraries.PROJECT) as library:
        library.remember(FACT)
    prompts = ["Which port does the gateway use?", "Rename the billing job", "Why is CI slow?"]
    message = {"session": "old", "role": "user", "time": "2026-01-01T10:00:00Z"}
    backlog = [message | {"text": f"Did build number {n} pass?"} for n in range(200)]
    with footprint.machine_with(tmp_path) as machine:
        figures = footprint.memory(machine, prompts, 2)
        figures |= footprint.embedding(machine, prompts, backlog)
    assert 0 < figures["model_pss"] < figures["pss"] <= figures["rss"]
    assert 0 < figures["messages_per_second"] <= figures["records_per_second"]
    assert "| ≤ 450 |" in report.footprint(figures | {"size": "one memory"})
