"""The archives contain all that is needed and nothing private, and work outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import zipfile
from itertools import product
from pathlib import Path

import pytest
from support.cli import run_json
from support.programs import require_program

ROOT = Path(__file__).resolve().parents[2]
BUNDLE = "afterword/hosts/dsh/bundle"
SHIPPED_FOLDERS = ("src", "docs", "examples")
SHIPPED_FILES = ("pyproject.toml", "README.md", "README.zh.md", "CHANGELOG.md", "LICENSE")

PRIVATE = "private-words-of-the-builder"
LEFT_BEHIND = (
    *("library/library.db", "library/library.db-wal", "index.sqlite", "memory.backup"),
    *("keys/library.key", "keys/relay-1.json", "server.pem", ".env", "config.toml"),
    *("engine.log", "export.jsonl", "session.v4.jsonl.zstd"),
)
# The docs write /home/you where they need one.
HOME_FOLDER = re.compile(r"(?:/home/(?!you\b)|/Users/|/root/|[A-Z]:\\Users\\)[\w.]+")
KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----\s+[\w+/]{20}|\bsk-[A-Za-z0-9]{20}")


def run(*command, **options):
    options = {"capture_output": True, "encoding": "utf-8", "timeout": 120, **options}
    result = subprocess.run([str(part) for part in command], check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def contents(path):
    """An archive's or a folder's files, without the top folder that a tar file has."""
    if path.is_dir():
        files = filter(Path.is_file, path.rglob("*"))
        return {file.relative_to(path).as_posix(): file.read_bytes() for file in files}
    if path.suffix == ".whl":
        with zipfile.ZipFile(path) as archive:
            return {name: archive.read(name) for name in archive.namelist()}
    with tarfile.open(path) as archive:
        return {each.name.partition("/")[2]: archive.extractfile(each).read() for each in archive}


def sources(folder):
    return {name for name in contents(ROOT / folder) if "__pycache__" not in name}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A copy of the source, with what someone who tried Afterword out in it may have left."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in SHIPPED_FOLDERS:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in (*SHIPPED_FILES, ".gitignore"):
        shutil.copy(ROOT / name, folder)
    for place, name in product((".", "docs", "examples", "src/afterword"), LEFT_BEHIND):
        file = folder / place / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(PRIVATE, encoding="utf-8")
    return folder


@pytest.fixture(scope="module")
def wheel(checkout):
    """Built from the sdist, which lies beside it."""
    quiet = {**os.environ, "PYTHONWARNDEFAULTENCODING": ""}
    run(sys.executable, "-m", "build", "--no-isolation", checkout, env=quiet)
    return next(checkout.glob("dist/*.whl"))


@pytest.fixture(scope="module")
def sdist(wheel):
    return next(wheel.parent.glob("*.tar.gz"))


@pytest.fixture
def used_home(library):
    library.remember(PRIVATE)
    run_json("config", "set", "remote_token", PRIVATE)


@pytest.fixture
def harness_package(used_home, tmp_path):
    return Path(run_json("package", "dsh", tmp_path)["path"])


@pytest.fixture
def portable_plugin(used_home, tmp_path):
    return Path(run_json("package", "agent-plugin", tmp_path / "plugin")["folder"])


def test_the_wheel_contains_every_module_and_data_file_and_no_more(wheel):
    assert {name for name in contents(wheel) if ".dist-info/" not in name} == sources("src")


def test_the_sdist_contains_the_source_and_the_manual_and_no_more(sdist):
    expected = {f"{folder}/{name}" for folder in SHIPPED_FOLDERS for name in sources(folder)}
    assert set(contents(sdist)) == {*expected, *SHIPPED_FILES, ".gitignore", "PKG-INFO"}


def test_the_harness_package_contains_all_that_runs(harness_package):
    needed = {name for name in sources(f"src/{BUNDLE}") if not name.endswith(".d.ts")}
    assert set(contents(harness_package)) == {*needed, "manifest.json"}


@pytest.mark.parametrize("archive", ["wheel", "sdist", "harness_package", "portable_plugin"])
def test_nothing_private_is_shipped(archive, request, checkout, home, tmp_path):
    files = contents(request.getfixturevalue(archive))
    folders = (ROOT, checkout, home, tmp_path, Path(sys.executable).parent)
    private = [PRIVATE, *map(str, folders)]
    assert files
    for name, content in files.items():
        if name.endswith(("docs/page.png", "afterword/recall/query_adapter.npy")):
            continue
        # Libraries and compressed logs are no text, whatever they are called.
        text = content.decode("utf-8")
        assert [each for each in private if each in text] == [], name
        assert HOME_FOLDER.findall(text) == [], name
        assert KEY.findall(text) == [], name


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_connects_the_harness(origin, wheel, tmp_path, monkeypatch):
    source = wheel
    if origin == "git":
        require_program("git")
        if not (ROOT / ".git").exists():
            pytest.skip("This copy of the source is not a Git repository.")
        source = f"git+{ROOT.as_uri()}"
    # The dependencies come from this environment, so that the test needs no network.
    venv = tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    packages = Path(sysconfig.get_path("purelib", vars={"base": venv}))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"), encoding="utf-8")
    scripts = Path(sysconfig.get_path("scripts", vars={"base": venv}))
    install = ["install", "--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    run(scripts / "python", "-m", "pip", "--disable-pip-version-check", *install, source)

    monkeypatch.setenv("DSH_HOME", str(tmp_path / "dsh"))
    (tmp_path / "dsh").mkdir()
    monkeypatch.chdir(tmp_path)
    where = run(scripts / "python", "-c", "import afterword; print(afterword.__file__)")
    assert Path(where.strip()).is_relative_to(venv)
    run(scripts / "afterword", "remember", "Staging listens on port 8443")
    said = run(scripts / "afterword", "install", "dsh").splitlines()
    changed = [Path(line.strip()).name for line in said if line.startswith("  ")]
    assert changed == ["afterword-plugin", "cordis.patch.yml"]
    checks = json.loads(run(scripts / "afterword", "doctor", "--json"))["checks"]
    assert {check["name"]: check["state"] for check in checks}["dsh"] == "ok"
