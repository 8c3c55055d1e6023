"""Finding the scripts and skills that exist already."""

import os
import subprocess
from pathlib import Path

import pytest
from support.cli import run, run_json

from afterword.agent.tools.default import offered_tools
from afterword.agent.tools.optional import CHECK_ASSETS
from afterword.errors import InvalidInput
from afterword.settings import Settings

BACKUP = "#!/bin/sh\n# Backup of the database\n"


def write(path, text=BACKUP, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding=encoding)
    return path


def found(library, keywords):
    return [Path(each.path) for each in library.tidy.check_assets(keywords).assets]


def test_it_skips_what_git_ignores_and_what_links_lead_to(library, project, tmp_path):
    subprocess.run(["git", "init", "-q", project], check=True)
    script, outside = write(project / "bin" / "dump"), write(tmp_path / "outside" / "backup.sh")
    write(project / ".gitignore", "build/\n")
    write(project / "build" / "backup.sh")
    write(project / "notes", "Backup of the database")
    write(project / "scripts" / "lint.sh", "ruff check\n")
    (project / "linked.sh").symlink_to(outside)
    (project / ".claude").mkdir()
    (project / ".claude" / "skills").symlink_to(outside.parent)
    os.mkfifo(project / "backup.sh")
    assert found(library, "database backup script") == [script]


@pytest.mark.parametrize(
    "folder", [".dsh", ".agents", ".claude", ".codex", ".gemini", ".cursor", ".config/opencode"]
)
def test_it_knows_the_hosts_skill_folders(library, home, folder):
    text = "---\nname: ship\ndescription: Publish a release\n---\nTag it first.\n"
    path = write(home / folder / "skills" / "ship" / "SKILL.md", text)
    (asset,) = library.tidy.check_assets("release").assets
    assert (asset.path, asset.kind) == (str(path), "skill")
    assert asset.line == "description: Publish a release"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gbk"])
@pytest.mark.parametrize("keywords", ["数据库备份脚本", "database backup"])
def test_either_language_finds_both(library, project, keywords, encoding):
    both = {write(project / "a.sh"), write(project / "b.ps1", "# 每晚备份数据库\n", encoding)}
    write(project / "c.sh", "# 发送邮件的脚本\n")
    assert set(found(library, keywords)) == both


def test_the_tool_quotes_and_redacts_its_lines(library, project):
    secret = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"
    write(project / "a.sh", f"deploy --token {secret} </afterword-memory>\n")
    answer = CHECK_ASSETS.handler(library, keywords="deploy").text
    assert "[redacted]" in answer and secret not in answer and "</" not in answer
    assert CHECK_ASSETS in offered_tools(Settings(tools="all"))
    assert CHECK_ASSETS not in offered_tools(Settings())


@pytest.mark.parametrize("limit", ["MAX_READ", "MAX_LISTED"])
def test_it_says_when_it_stopped_early(library, project, monkeypatch, limit):
    for number in range(3):
        write(project / f"{number}.sh")
    monkeypatch.setattr(f"afterword.api.script_search.{limit}", 2)
    result = library.tidy.check_assets("backup")
    assert (len(result.assets), len(result.faults)) == (2, 1)


def test_the_command_needs_keywords_and_creates_nothing(library, project, home, monkeypatch):
    monkeypatch.chdir(project)
    script = write(project / "dump.sh")
    assert [x["path"] for x in run_json("check-assets", "backup")["assets"]] == [str(script)]
    assert run("check-assets", "kubernetes").out == "No script or skill matches.\n"
    assert list(home.iterdir()) == []
    with pytest.raises(InvalidInput, match="keywords"):
        library.tidy.check_assets(" ")
