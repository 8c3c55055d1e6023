"""The fuzz targets pass on their seeds, so that they keep working between runs of the fuzzer."""

import importlib
import json
import os
import random

import pytest

from afterword.importers import registry
from fuzz import seeding
from fuzz.mutating import mutate_json, odd_copies
from fuzz.targets import NAMES, importers, protocol


@pytest.mark.parametrize("name", [name for name in NAMES if name != "importers"])
def test_every_seed_has_the_targets_properties(name, tmp_path_factory):
    target = importlib.import_module(f"fuzz.targets.{name}")
    assert target.seeds()
    for seed in target.seeds():
        target.check(seed, tmp_path_factory.mktemp("fuzz"))


def test_every_format_has_a_seed_that_is_imported(tmp_path_factory):
    titles = {importers.check(x, tmp_path_factory.mktemp("fuzz")) for x in importers.seeds()}
    assert titles == {
        each.title for each in (*registry.all_formats(), registry.NATIVE, registry.LOGS)
    }


@pytest.mark.skipif(os.environ.get("STRESS") != "1", reason="`make stress` runs it")
@pytest.mark.parametrize("seed", seeding.files("protocol"), ids=len)
def test_the_engine_takes_every_odd_value_in_every_field(seed, tmp_path_factory):
    """An engine starts too slowly for the fuzzer to reach all of these."""
    lines = seed.splitlines()
    for number, line in enumerate(lines):
        for copies in odd_copies(line):
            data = b"\n".join([*lines[:number], *copies])
            protocol.check(data, tmp_path_factory.mktemp("fuzz"))


def test_changed_json_is_still_json():
    seed = b'{"a": [1, {"b": "text"}]}\n{"c": null}'
    changed = {mutate_json(seed, random.Random(n), bytes.upper) for n in range(100)}
    rows = [json.loads(line) for each in changed for line in each.split(b"\n")]
    assert len(changed) > 30 and {"a": [1, {"b": "TEXT"}]} in rows
