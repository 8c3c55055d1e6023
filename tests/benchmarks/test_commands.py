"""The part that times commands and tools. Nothing here is timed."""

import pytest
from support.library import import_rows, message

from benchmarks import commands, report
from benchmarks.commands import Step
from benchmarks.sandbox import BenchmarkError


def test_commands_and_tools_are_run_beside_a_writer_and_reach_the_table(
    library, project, tmp_path, monkeypatch
):
    monkeypatch.setattr("benchmarks.sandbox.CACHE", tmp_path / "cache")
    notes = ({"text": f"The {name} job runs src/deploy.py"} for name in ("a", "b", "c", "d"))
    import_rows(library, *notes, message("Which job deploys?"))
    steps = [Step("list"), Step("forget {a}"), Step("no-such-command")]
    run = commands.run(project, steps, [("memory_show", {"id": "{b}"})])
    figures = dict(next(run) for _ in range(3))
    with pytest.raises(BenchmarkError, match="`no-such-command` failed"):
        next(run)
    assert ([*figures], len(library.memories())) == (["memory_show", "list", "forget ID"], 3)
    slow = {"cpu": 0.4, "seconds": 0.6, "lock_cpu": 1, "lock": 2.5}
    table = report.commands({"small": figures, "large": figures | {"list": slow}})
    assert "| 0.40 | 0.60 | ≤ 0.5 **missed** | 1.00 | 2.50 | ≤ 2 **missed** |" in table
