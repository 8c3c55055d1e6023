"""The Harness releases that tests run. One SDK client drives them all."""

from pathlib import Path

from deepseek_harness_runtime import bundled_runtime_path
from support.programs import missing

CURRENT = "0.2.1rc2"
OLDER = ("0.1.5rc1", "0.1.1rc1")
# Its Python package has no `dsh` command: one file lists every row, and only the SDK is served.
WITHOUT_PROFILES = "0.1.1rc1"

HOSTS = Path(__file__).parents[2] / ".hosts"


def executable(version: str) -> Path:
    if version == CURRENT:
        return bundled_runtime_path()
    runtime = HOSTS / f"dsh-{version}" / "deepseek_harness_runtime" / "runtime"
    # The helper programs beside it have its name and a suffix.
    programs = sorted(runtime.glob("d*-*"))
    return programs[0] if programs else missing(f"Harness {version} is not set up: run `make test`")
