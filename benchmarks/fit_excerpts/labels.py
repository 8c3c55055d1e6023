"""Model-made labels of real sessions, keyed by digest so that no session text is stored."""

from functools import cache

from afterword.records import Excerpt, Message
from benchmarks import sandbox

FOLDER = sandbox.ROOT / "benchmarks/data/excerpts"


def excerpt_key(excerpt: Excerpt) -> str:
    return sandbox.digest(excerpt.text)


def pair_key(prompt: Message, excerpt: Excerpt) -> str:
    return sandbox.digest(prompt.text, prompt.time.timestamp(), excerpt.text)


@cache
def read(name: str) -> dict[str, bool]:
    """Read a label file: `lasting` (excerpts of lasting use) or `useful` (helped a prompt)."""
    lines = (FOLDER / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    return {key: label == "1" for key, label in map(str.split, lines)}
