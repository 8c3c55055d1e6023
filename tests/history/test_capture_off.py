"""Private turns, and turns from when capture was off, are never harvested."""

import os

import pytest
from support.history import TURNS, ago, an_hour_passes, flat, harvest, history, host_log
from support.library import configure
from support.logs import claude_log, claude_queued, claude_rows, codex_log, harness_log, write_rows

import afterword


@pytest.fixture
def three_sessions(home, project):
    """Messages from two hours ago, half an hour ago, and after whatever the test does."""
    for turn, minutes in zip(TURNS, (120, 30, -30), strict=True):
        host_log(home, project, [turn], session=f"s{minutes}", start=ago(minutes=minutes))


WITHOUT_THE_SECOND = sorted(flat(TURNS[::2]))


def edit_settings(library, text):
    path = library.workspace.runtime.locations.settings
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


@pytest.mark.usefixtures("three_sessions")
class TestOffPeriods:
    @pytest.mark.parametrize("for_project", [False, True])
    @pytest.mark.parametrize("switch", [("capture", "off"), ("mode", "off"), ("mode", "read-only")])
    def test_set_by_command(self, library, home, switch, for_project):
        configure(library, for_project=for_project, **dict([switch]))
        an_hour_passes(library)
        assert harvest(library).skipped == 3
        configure(library, for_project=for_project, **{switch[0]: None})
        assert harvest(library).left_out == 2
        assert library.import_file(home / ".claude").imported == 0
        assert sorted(history(library)) == WITHOUT_THE_SECOND

    def test_set_by_hand_and_seen_by_any_command(self, library):
        library.remember("Staging uses port 8443")
        edit_settings(library, 'capture = "off"')
        library.recall("port")
        an_hour_passes(library)
        edit_settings(library, "")
        harvest(library)
        assert sorted(history(library)) == WITHOUT_THE_SECOND

    def test_set_by_hand_before_there_is_a_library(self, library):
        os.utime(edit_settings(library, 'capture = "off"'), (ago(hours=1).timestamp(),) * 2)
        library.recall("port")
        assert not library.workspace.runtime.database.exists()
        edit_settings(library, "")
        harvest(library)
        assert sorted(history(library)) == WITHOUT_THE_SECOND

    @pytest.mark.parametrize("first", [{}, {"recall_limit": 3}])
    def test_set_by_hand_counts_from_the_edit(self, library, first):
        library.remember("Staging uses port 8443")
        os.utime(edit_settings(library, 'capture = "off"'), (ago(hours=1).timestamp(),) * 2)
        configure(library, **first, capture="conversation")
        harvest(library)
        assert sorted(history(library)) == WITHOUT_THE_SECOND

    def test_ended_by_restoring_an_old_file(self, library):
        configure(library, capture="off")
        an_hour_passes(library)
        os.utime(edit_settings(library, ""), (ago(days=9).timestamp(),) * 2)
        harvest(library)
        assert sorted(history(library)) == WITHOUT_THE_SECOND


def test_a_projects_setting_overrides_the_overall_one_for_it_alone(library, project, home):
    configure(library, capture="off")
    configure(library, for_project=True, capture="conversation")
    host_log(home, project, start=ago(minutes=-1))
    host_log(home, home, session="other", start=ago(minutes=-1))
    assert harvest(library).skipped == 1
    assert history(library) == flat(TURNS)
    with afterword.open(home) as other:
        assert history(other) == []


def test_capture_and_automatic_recall_are_independent(library, project, home):
    library.remember("Staging uses port 8443")
    configure(library, auto_recall=False)
    host_log(home, project)
    assert harvest(library).messages == 6
    assert library.context("Which port does staging use?").status == "off"
    configure(library, auto_recall=True, capture="off")
    assert library.context("Which port does staging use?").status == "found"


@pytest.mark.parametrize("write", [harness_log, claude_log, codex_log])
def test_private_keeps_one_whole_turn_out(library, project, tmp_path, write):
    turns = [TURNS[0], ("My salary is low #private", "Sorry about the salary."), TURNS[2]]
    library.import_file(write(tmp_path / "log.jsonl", turns, cwd=project))
    assert history(library) == flat(TURNS[::2])


def test_private_counts_mid_turn_and_in_a_slash_command(library, project, tmp_path):
    command = "<command-name>/ask</command-name><command-args>pay #private</command-args>"
    rows = claude_rows([TURNS[0], (command, "Your pay is low."), TURNS[2]], cwd=project)
    rows.insert(1, claude_queued("that was #private"))
    library.import_file(write_rows(tmp_path / "log.jsonl", rows))
    assert history(library) == flat(TURNS[2:])
