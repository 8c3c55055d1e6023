"""A verdict on one device applies to what agents store on another."""

import pytest
from support.devices import code_of, device, state_of, sync_until_quiet
from support.library import as_agent
from support.logs import harness_log

from afterword.errors import Refused


@pytest.mark.parametrize("verdict", ["reject", "purge"])
def test_a_note_that_was_stored_before_the_verdict_arrived_is_forgotten(tmp_path, verdict):
    with device(tmp_path, "laptop") as laptop, device(tmp_path, "desk") as desk:
        for each in (laptop, desk):
            each.sync.init(str(tmp_path / "remote"), code=lambda: code_of(laptop))
        laptop.remember("Anything")
        sync_until_quiet(laptop, desk)
        getattr(laptop, verdict)(as_agent(laptop).remember("Deploy on Fridays.").id)
        as_agent(desk).remember("deploy on Fridays")
        sync_until_quiet(laptop, desk)
        assert [x.text for x in desk.memories()] == ["Anything"]
        assert state_of(laptop)["memories"] == state_of(desk)["memories"]
        with pytest.raises(Refused, match="rejected this before"):
            as_agent(desk).remember("**Deploy** on Fridays!")


def test_a_rejected_candidate_travels_with_history(tmp_path):
    rule = "From now on, always use pnpm in this repo."
    with device(tmp_path, "laptop") as laptop, device(tmp_path, "desk") as desk:
        for each in (laptop, desk):
            each.sync.init(str(tmp_path / "remote"), code=lambda: code_of(laptop), history=True)
        log = harness_log(tmp_path / "log.jsonl", [(rule, "OK.")], cwd=laptop.workspace.cwd)
        laptop.import_file(log)
        desk.remember("Anything")
        sync_until_quiet(laptop, desk)
        laptop.reject(laptop.pending()[0].id)
        sync_until_quiet(laptop, desk)
        assert "pnpm" not in desk.brief().text
        with pytest.raises(Refused, match="rejected this before"):
            as_agent(desk).remember(rule.lower())
