"""Fuzzes each target in turn, in a home folder of its own. Fails if any finds a fault."""

import argparse
import importlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from fuzz.targets import NAMES

ROOT = Path(__file__).resolve().parents[1]
KEPT = ROOT / ".hosts" / "fuzz"
BOUNDS = ("-max_len=16384", "-timeout=20", "-rss_limit_mb=1024")
_START_SECONDS = 300


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", default=NAMES, help=f"any of {', '.join(NAMES)}")
    parser.add_argument("--seconds", type=int, default=60, help="for each target")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--replay", type=Path, help="run this one input instead")
    options = parser.parse_args()
    if unknown := {*options.targets} - {*NAMES}:
        parser.error(f"there is no target {min(unknown)!r}; choose from {', '.join(NAMES)}")
    passed = [_run(name, options) for name in options.targets]
    sys.exit(not all(passed))


def _run(name: str, options: argparse.Namespace) -> bool:
    corpus = KEPT / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(importlib.import_module(f"fuzz.targets.{name}").seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    command = [sys.executable, "-m", "fuzz.worker", name, *BOUNDS, "-print_final_stats=1"]
    command += [f"-max_total_time={options.seconds}", f"-seed={options.seed}"]
    command += [f"-artifact_prefix={corpus}-", str((options.replay or corpus).resolve())]
    with tempfile.TemporaryDirectory() as home:
        # Nothing else is inherited, so no setting can lead to the person's library or logs.
        env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT), "HOME": home, "TMPDIR": home}
        env |= {
            "AFTERWORD_MODEL": "none",
            "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
        }
        done = subprocess.run(
            command,
            cwd=home,
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            timeout=options.seconds + _START_SECONDS,
        )
    stats = dict(re.findall(r"^stat::(\w+): +(\d+)", done.stdout, re.MULTILINE))
    if done.returncode:
        lines = (x[:300] for x in done.stdout.splitlines() if not x.startswith(("#", "INFO:")))
        print(*[*lines][-60:], sep="\n")
    verdict = "FAILED" if done.returncode else "passed"
    runs, peak = int(stats.get("number_of_executed_units", 0)), stats.get("peak_rss_mb", "?")
    print(f"{name}: {verdict}, {runs:,} executions, at most {peak} MB", flush=True)
    return not done.returncode


if __name__ == "__main__":
    main()
