"""Imports that the fuzz targets once failed on."""

import json

import pytest
from support.library import import_rows, message

from afterword.importers.report import ImportReport

HALF = "\ud800"
PROPOSAL = {"action": "forget", "target": HALF}


@pytest.mark.parametrize(
    "row",
    [
        message("Which port?", id=HALF),
        {"text": "The port is 8443.", "evidence": [HALF]},
        {"text": "The port is 8443.", "trust": "pending", "proposal": PROPOSAL},
    ],
    ids=["message", "evidence", "proposal"],
)
def test_half_a_surrogate_pair_in_an_id_does_not_end_an_import(library, row):
    assert import_rows(library, row, {"text": "Builds run on Node 22."}).imported == 2


def test_a_report_can_be_printed_whatever_the_source_calls_its_records():
    report = ImportReport()
    report.record("failed", f"{HALF} is unknown", f"memory {HALF}")
    assert b"memory " in json.dumps(vars(report.reasons[0]), ensure_ascii=False).encode()
