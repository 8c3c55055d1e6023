"""Of a server and a command that get the same event, one handles it."""

import os

import pytest

from afterword.host_specs.claude_code import ClaudeCodeAdapter
from afterword.hosts.hooks.claims import claim

EVENT = {"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "Ship the quokka"}


@pytest.fixture
def locations(library):
    return library.workspace.runtime.locations


def claims(locations, *claimants, **fields):
    return [claim(locations, ClaudeCodeAdapter(), EVENT | fields, each) for each in claimants]


def test_the_first_claimant_handles_each_event(locations):
    order = ("server", "command", "command", "server")
    assert claims(locations, *order) == [True, False, True, False]


def test_a_claimant_that_is_alone_handles_a_repeated_event(locations):
    assert claims(locations, "command", "command") == [True, True]


def test_a_claim_holds_for_its_own_event_only_and_has_no_text(locations):
    claims(locations, "server")
    assert claims(locations, "command", session_id="other") == [True]
    assert claims(locations, "command", prompt_id="next") == [True]
    files = (locations.hooks / "claims").iterdir()
    assert {each.read_bytes() for each in files} == {b"server", b"command"}


def test_a_claim_expires(locations):
    claims(locations, "server")
    for each in (locations.hooks / "claims").iterdir():
        os.utime(each, (0, 0))
    assert claims(locations, "command") == [True]


def test_both_handle_an_event_that_cannot_be_claimed(locations):
    locations.hooks.mkdir(parents=True, exist_ok=True)
    (locations.hooks / "claims").touch()
    assert claims(locations, "server", "command") == [True, True]
