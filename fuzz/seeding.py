"""Reads the seed inputs."""

from pathlib import Path

SEEDS = Path(__file__).with_name("seeds")


def files(name: str) -> list[bytes]:
    return [path.read_bytes() for path in sorted((SEEDS / name).iterdir())]


def lines(name: str) -> list[bytes]:
    """Return one seed for each line of a file, in which ⏎ stands for a line break."""
    text = (SEEDS / f"{name}.txt").read_text(encoding="utf-8")
    return [line.replace("⏎", "\n").encode() for line in text.splitlines()]
