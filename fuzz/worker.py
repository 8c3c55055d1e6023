"""Runs one target under libFuzzer. Takes the target's name, and then libFuzzer's arguments."""

import importlib
import logging
import random
import sys
import tempfile
from functools import partial
from pathlib import Path
from types import ModuleType

import atheris

from fuzz.mutating import mutate_json


def main() -> None:
    name = sys.argv[1]
    sys.addaudithook(_refuse_network)
    logging.getLogger().addHandler(logging.NullHandler())
    with atheris.instrument_imports(include=["afterword"]):
        target = importlib.import_module(f"fuzz.targets.{name}")
        # The product imports some of its modules only when an input needs them.
        for seed in target.seeds():
            check(target, seed)

    def mutate(data: bytes, max_size: int, seed: int) -> bytes:
        rng = random.Random(seed)
        if rng.random() < 0.2:
            return atheris.Mutate(data, max_size)
        return mutate_json(data, rng, lambda part: atheris.Mutate(part, max_size))[:max_size]

    options = {} if name in ("dates", "guard") else {"custom_mutator": mutate}
    atheris.Setup([sys.argv[0], *sys.argv[2:]], partial(check, target), **options)
    atheris.Fuzz()


def check(target: ModuleType, data: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder:
        target.check(data, Path(folder))


def _refuse_network(event: str, _: object) -> None:
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        raise AssertionError(f"An input led to {event}.")


if __name__ == "__main__":
    main()
