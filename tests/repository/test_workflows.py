"""The GitHub workflows cannot run here, so they are linted and checked against a few rules."""

import shutil
import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML
from support.programs import require_program

ROOT = Path(__file__).resolve().parents[2]
WORKFLOWS = sorted(ROOT.glob(".github/workflows/*.yml"))


def test_actionlint_accepts_them():
    set_up = (shutil.which("actionlint", path=x) for x in ROOT.glob(".hosts/actionlint-*/bin"))
    command = [next(set_up, None) or require_program("actionlint"), *WORKFLOWS]
    done = subprocess.run(
        command, cwd=ROOT, capture_output=True, encoding="utf-8", timeout=60, check=False
    )
    assert [path.stem for path in WORKFLOWS] == ["checks", "index", "release"]
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: path.name)
def test_no_text_is_spliced_into_a_script_and_no_publisher_has_the_source(path):
    text = path.read_text(encoding="utf-8")
    workflow = YAML(typ="safe").load(text)
    assert "write" not in workflow["permissions"].values()
    assert "secrets." not in text
    for job in (job for job in workflow["jobs"].values() if "steps" in job):
        assert job["timeout-minutes"]
        assert not [step for step in job["steps"] if "${{" in step.get("run", "")]
        for step in job["steps"]:
            if step.get("uses", "").startswith("actions/checkout"):
                assert step["with"]["persist-credentials"] is False
                assert "write" not in job.get("permissions", {}).values()
