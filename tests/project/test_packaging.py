"""The package works when it is installed outside the checkout."""

import json
import os
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
from support.programs import require_program

ROOT = Path(__file__).resolve().parents[2]
BUNDLE = "afterword/hosts/dsh/bundle"


def run(*command, **options):
    options = {"capture_output": True, "encoding": "utf-8", "timeout": 120, **options}
    result = subprocess.run([str(part) for part in command], check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    quiet = {**os.environ, "PYTHONWARNDEFAULTENCODING": ""}
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT, env=quiet)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_the_shim_and_the_data_files(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    shim = {f"{BUNDLE}/{file.name}" for file in (ROOT / "src" / BUNDLE).iterdir() if file.is_file()}
    assert {*shim, "afterword/text/secret_rules.toml", "afterword/py.typed"} <= names


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_connects_the_harness(origin, wheel, tmp_path, monkeypatch):
    source = wheel
    if origin == "git":
        require_program("git")
        if not (ROOT / ".git").exists():
            pytest.skip("This copy of the source is not a Git repository.")
        source = f"git+{ROOT.as_uri()}"
    # The dependencies are borrowed from this environment, so that the test needs no network.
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
    run(scripts / "afterword", "install", "dsh")
    checks = json.loads(run(scripts / "afterword", "doctor", "--json"))["checks"]
    assert {check["name"]: check["state"] for check in checks}["dsh"] == "ok"
