import os

import pytest

from afterword.history.logs import find_logs, log_folders


def found(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return [path.relative_to(folder).as_posix() for path in find_logs(folder)]


def test_only_the_highest_harness_format_of_a_session_is_found(tmp_path):
    names = ["a/session.jsonl.zstd", "a/session.v4.jsonl.zstd", "a/session.v10.jsonl"]
    assert found(tmp_path, *names, "a/session.lock", "b/session.jsonl.zstd") == [
        "a/session.v10.jsonl",
        "b/session.jsonl.zstd",
    ]


def test_what_lies_beside_the_logs_is_left_out(tmp_path):
    logs = ["projects/p/s.jsonl", "sessions/2026/rollout-1.jsonl.zst"]
    beside = ["s/tool-results/big.txt", "s/tool-results/a.jsonl", "s/subagents/a.jsonl"]
    beside += ["memory/a.jsonl", "._s.jsonl", "index.json"]
    assert found(tmp_path, *logs, "history.jsonl", *(f"projects/p/{n}" for n in beside)) == logs


@pytest.mark.skipif(os.name == "nt", reason="needs named pipes and links")
def test_pipes_and_link_loops_are_left_out(tmp_path):
    os.mkfifo(tmp_path / "pipe.jsonl")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "self.jsonl").symlink_to("self.jsonl")
    (tmp_path / "broken.jsonl").symlink_to("nowhere")
    assert found(tmp_path, "a.jsonl") == ["a.jsonl"]


def test_a_missing_folder_has_no_logs(tmp_path):
    assert found(tmp_path / "missing") == []


def test_a_folder_that_cannot_be_listed_is_not_passed_over(tmp_path, monkeypatch):
    def refuse(_):
        raise PermissionError

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refuse)
        assert list(find_logs(tmp_path)) == [tmp_path]


def test_the_hosts_variables_move_their_folders(home, tmp_path, monkeypatch):
    assert log_folders() == {
        "dsh": [home / ".dsh/sessions"],
        "claude-code": [home / ".claude/projects"],
        "codex": [home / ".codex/sessions", home / ".codex/archived_sessions"],
        "gemini": [home / ".gemini/tmp"],
        "opencode": [home / ".local/share/opencode"],
        "copilot": [home / ".copilot/session-state"],
    }
    root = tmp_path / ".gemini"
    monkeypatch.setenv("GEMINI_CLI_HOME", str(tmp_path))
    for variable in (
        "DSH_HOME",
        "CLAUDE_CONFIG_DIR",
        "CODEX_HOME",
        "XDG_DATA_HOME",
        "COPILOT_HOME",
    ):
        monkeypatch.setenv(variable, str(root))
    assert {path.parent for paths in log_folders().values() for path in paths} == {root}
