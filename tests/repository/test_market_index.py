"""The market index, made from the tags of a scratch repository."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.harness import Harness
from support.harness_inside import call_inside
from support.programs import require_program

from afterword.hosts.dsh import layout

SCRIPT = Path(__file__).resolve().parents[2] / "scripts" / "market_index.py"
FOLDER = "src/afterword/hosts/dsh/bundle"
URL = "https://git.example/someone/afterword"


def run(*command):
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=60, check=False)


class Repository:
    def __init__(self, path):
        self.path = path
        shutil.copytree(layout.BUNDLE, path / FOLDER)
        self.git("init")

    def git(self, *arguments):
        person = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
        done = run(require_program("git"), "-C", self.path, *person, *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def release(self, version, *tag_options):
        path = self.path / FOLDER / "package.json"
        path.write_bytes(json.dumps(json.loads(path.read_bytes()) | {"version": version}).encode())
        self.git("add", ".")
        self.git("commit", "-m", version)
        self.git("tag", *tag_options, f"v{version}")
        return self.git("rev-parse", "HEAD")

    def script(self, *arguments):
        return run(sys.executable, SCRIPT, "--checkout", self.path, *arguments)

    def index(self, *options):
        done = self.script(URL, *options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)


@pytest.fixture
def repository(tmp_path):
    return Repository(tmp_path / "repository")


def test_releases_are_pinned_without_prereleases_or_withdrawn_ones(repository):
    older = repository.release("0.9.0")
    newer = repository.release("0.10.0", "-m", "An annotated tag is not its commit.")
    repository.release("0.11.0")
    repository.release("1.0.0-rc.1")
    repository.git("tag", "withdrawn/v0.11.0", "v0.11.0")

    (plugin,) = repository.index()["plugins"]
    assert [(each["version"], each["source"]) for each in plugin["versions"]] == [
        (version, {"type": "git", "url": URL, "commit": commit, "path": FOLDER})
        for version, commit in (("0.10.0", newer), ("0.9.0", older))
    ]


def test_the_harness_accepts_the_index(repository, tmp_path):
    empty = repository.index()
    repository.release("0.1.0")
    indexes = [empty, repository.index(), repository.index("--npm"), {**empty, "format": 2}]
    with Harness(tmp_path / "harness") as harness:
        empty, git, npm, wrong = call_inside(
            harness,
            "@deepseek-ai/dsh-plugin-market-index",
            "parseMarketIndex",
            *([index, "https://pages.example/index.json"] for index in indexes),
        )
    assert "format" in wrong["thrown"]
    assert empty["plugins"] == []
    assert git["plugins"][0]["title"] == {"en": "Afterword memory", "zh": "Afterword 记忆"}
    assert git["plugins"][0]["icon"].startswith("data:image/svg+xml")
    assert npm["plugins"][0]["versions"][0]["source"] == {"type": "npm"}


@pytest.mark.parametrize(
    "url", ["http://git.example/a/b", "https://me:pw@git.example/a/b", f"{URL}?x", f"{URL}/.."]
)
def test_an_address_that_the_harness_would_refuse_is_refused(repository, url):
    done = repository.script(url)
    assert (done.returncode, done.stdout) == (1, "")
    assert "https://HOST/OWNER/NAME" in done.stderr


def test_a_tag_on_another_version_is_refused(repository):
    repository.release("0.1.0")
    repository.git("tag", "v0.2.0")
    done = repository.script(URL)
    assert (done.returncode, done.stdout) == (1, "")
    assert "git tag withdrawn/v0.2.0" in done.stderr
