"""Publishing memories as Markdown, and recalling from what others published."""

import re
import shutil
import subprocess
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from support.cli import run, run_json
from support.library import texts

import afterword
from afterword.errors import InvalidInput, SecretRefused
from afterword.recall.sources import portable, wiki
from afterword.runtime.resources import Runtime
from afterword.text import portable_format as revisions

PORT = "Staging listens on port 8443."
NEW_PORT = "Staging listens on port 9443."
QUEUE = "Jobs wait in Redis.\r\n---\r\n# 队列"


def bind(library, folder):
    return library.sources.add_folder(folder)


def contents(folder):
    return {x: x.read_bytes() for x in folder.rglob("*") if x.is_file()}


def git(folder, *arguments):
    who = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *who, *arguments], cwd=folder, check=True, capture_output=True)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "docs" / "team"


@pytest.fixture
def author(project, tmp_path, monkeypatch):
    """A teammate, with a library of their own."""
    monkeypatch.chdir(project)
    with afterword.open(project, home=tmp_path / "author") as opened:
        yield opened


@pytest.fixture
def port(author, library, folder):
    author.remember(QUEUE)
    outcome = author.remember(PORT, tags=["ops"])
    author.publish(folder)
    bind(library, folder)
    return outcome


def test_only_confirmed_project_memories_are_published_and_once(library, agent, author, folder):
    memory = library.remember(PORT).record
    library.remember("I like tabs.", personal=True)
    library.suggest("Maybe tabs are banned.")
    library.forget(library.remember("Tabs were the rule.").id)
    agent.remember("The formatter turns tabs into spaces.")
    assert len(run_json("portable", "publish", folder)["added"]) == 1
    before = contents(folder)
    everything = b"".join(before.values()).decode()
    assert PORT in everything and "tabs" not in everything.lower()
    assert memory.provenance.device not in everything and memory.project not in everything
    assert "1 unchanged" in run("portable", "publish", folder).out
    assert contents(folder) == before


def test_a_vault_value_publishes_nothing(library, folder):
    library.remember(PORT)
    leaky = library.remember("The office door opens to marmalade-sky.")
    with library.workspace.write() as txn:
        txn.tables.vault.put("door", "marmalade-sky", txn.stamp)
    with pytest.raises(SecretRefused, match=leaky.id[:8]):
        library.publish(folder)
    assert not folder.exists()


def test_a_secret_that_older_rules_let_in_publishes_nothing(library, folder):
    memory = library.remember(PORT).record
    with library.workspace.write() as txn:
        token = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
        txn.tables.memory_writer.put(replace(memory, tags=(token,)), "update", txn.stamp)
    with pytest.raises(SecretRefused):
        library.publish(folder)
    assert not folder.exists()


def test_heads_are_recalled_as_external_and_followed(author, library, folder, port):
    (hit,) = library.recall("staging port")
    assert hit.trust == "external" and PORT in Path(hit.ref).read_text(encoding="utf-8")
    assert texts(library.context("Which port does staging listen on?").hits) == [PORT]
    author.update(port.id, text=NEW_PORT)
    assert len(author.publish(folder).changed) == 1
    assert texts(library.recall("staging port")) == [NEW_PORT]
    author.forget(port.id)
    assert len(author.publish(folder).revoked) == 1
    assert library.recall("staging port") == [] == author.publish(folder).revoked
    author.restore(port.id)
    author.publish(folder)
    assert texts(library.recall("staging port")) == [NEW_PORT]


def test_a_throttled_host_notices_a_revocation(author, library, folder, port, monkeypatch):
    monkeypatch.setattr(wiki, "_UNTHROTTLED_SCAN_SECONDS", 0)
    monkeypatch.setattr(wiki, "_THROTTLE_FACTOR", 1e9)
    with closing(Runtime(library.workspace.runtime.locations, mode="engine")) as runtime:
        host = afterword.Library(replace(library.workspace, runtime=runtime))
        assert texts(host.recall("staging")) == [PORT]
        author.purge(port.id)
        author.publish(folder)
        assert host.recall("staging") == []


def test_a_published_memory_expires(author, library, folder, port, monkeypatch):
    author.update(port.id, expires="2999-01-01")
    author.publish(folder)
    assert texts(library.recall("staging")) == [PORT]
    monkeypatch.setattr(portable.time, "time", lambda: 4e10)
    assert library.recall("staging") == []


def test_nothing_is_doubled_and_an_own_purge_reaches_the_passage(author, library, folder, port):
    library.remember(PORT)
    assert [x.trust for x in library.recall("staging")] == ["confirmed"]
    bind(author, folder)
    author.update(port.id, text=NEW_PORT)
    assert texts(author.recall("staging")) == [NEW_PORT]
    author.purge(port.id)
    with author.workspace.read_unchecked() as txn:
        assert not txn.tables.passages.index.document_frequencies(["8443"])


def test_two_people_merge_in_git_and_a_crlf_checkout_verifies(author, library, folder, tmp_path):
    folder.mkdir(parents=True)
    git(folder, "init", "-b", "main")
    git(folder, "commit", "--allow-empty", "-m", "Start")
    for branch, person, text in (("one", author, PORT), ("two", library, QUEUE)):
        git(folder, "switch", "-c", branch, "main")
        person.remember(text)
        person.publish(folder)
        git(folder, "add", ".")
        git(folder, "commit", "-m", "Publish")
    git(folder, "merge", "one", "-m", "Merge")
    git(tmp_path, "clone", "-c", "core.autocrlf=true", str(folder), "clone")
    before = contents(tmp_path / "clone")
    assert b"\r\n" in before[tmp_path / "clone" / portable.MARKER]
    for person in (author, library):
        assert person.publish(tmp_path / "clone").unchanged == 1
    assert contents(tmp_path / "clone") == before
    assert bind(library, tmp_path / "clone").pages == 2


@pytest.mark.parametrize("fault", ["edited", "renamed", "orphaned", "linked", "forked"])
def test_an_invalid_memory_is_withheld_and_named(author, library, folder, port, tmp_path, fault):
    first = Path(library.recall("staging")[0].ref)
    branch = shutil.copytree(folder, tmp_path / "branch")
    author.update(port.id, text=NEW_PORT)
    head = folder / author.publish(folder).changed[0]
    if fault == "edited":
        head.write_bytes(head.read_bytes().replace(b"9443", b"6666"))
    elif fault == "renamed":
        head.rename(head.with_suffix(".bak"))
    elif fault == "orphaned":
        first.unlink()
    elif fault == "linked":
        head.symlink_to(head.rename(tmp_path / head.name))
    else:
        author.update(port.id, text="Staging listens on port 7443.")
        author.publish(branch)
        shutil.copytree(branch, folder, dirs_exist_ok=True)
    assert library.recall("staging") == []
    assert len(library.recall("Redis")) == 1
    assert first.parent.name in run("source", "add", folder).err
    assert first.parent.name in run("source", "list").err
    assert first.parent.name in next(x.detail for x in library.doctor() if x.name == "portable")
    assert bool(author.publish(folder).withheld) == (fault != "forked")
    assert len(library.recall("staging")) == (fault == "forked")


def test_nothing_is_read_unbound_or_through_a_wiki(author, library, project):
    author.remember(PORT)
    (page,) = author.publish(project / "team").added
    library.remember(QUEUE)
    assert library.recall("staging") == []
    assert "team/" in bind(library, project).problems[0]
    (project / "team" / portable.MARKER).unlink()
    bind(library, (project / "team" / page).parent)
    assert library.recall("staging") == []


def test_an_unknown_format_and_a_folder_of_other_files_are_left_alone(
    author, library, folder, port
):
    (folder / portable.MARKER).write_bytes(b"Afterword portable repository, format 2\n")
    assert library.recall("staging") == []
    for target in (folder, folder.parent, folder / "README.md"):
        with pytest.raises(InvalidInput):
            author.publish(target)


@pytest.mark.parametrize(
    ("old", "new"),
    [('"fact"', "7"), ("[]", '["x"]'), ("[]", "3"), ("+00:00", ""), ("kind", "trust"), ("---", "")],
)
def test_the_documented_format_is_the_only_one(old, new):
    page = (Path(__file__).parents[3] / "docs/contributing/file-formats.md").read_text(
        encoding="utf-8"
    )
    example = re.search(r"```markdown\n(.*?)```", page, re.DOTALL)[1]
    assert revisions.parse(revisions.file_name(example), example.encode()).content.text == PORT
    other = example.replace(old, new)
    with pytest.raises(ValueError, match="format"):
        revisions.parse(revisions.file_name(other), other.encode())


def test_an_agents_shell_may_not_publish(author, library, folder, monkeypatch):
    library.remember(PORT)
    monkeypatch.setenv("CLAUDECODE", "1")
    assert run("portable", "publish", folder).code == 1
    assert not folder.exists()
