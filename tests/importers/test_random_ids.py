"""Other tools' ids are often random strings, which must not be taken for secrets."""

import json


def test_random_ids_keep_imported_records_apart(library, tmp_path):
    ids = ["V1StGXR8" + "Z5jdHi6BmyT3k", "q7LmZx2P" + "w9RtYb4NcK8dF"]
    rows = [
        {"role": "user", "session": each, "time": "2026-01-05T10:00:00Z", "text": f"Use {each}"}
        for each in ids
    ]
    rows.append({"text": "The queue runs on NATS.", "ref": ids[0], "tags": ["Winter2024"]})
    path = tmp_path / "rows.jsonl"
    path.write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
    library.import_file(path)
    out = tmp_path / "out.jsonl"
    library.export_file(out)
    exported = [json.loads(line) for line in out.read_text(encoding="utf-8").splitlines()]
    messages = [row for row in exported if "role" in row]
    assert sorted(row["session"] for row in messages) == ids
    assert {row["text"] for row in messages} == {"Use [redacted]"}
    assert [(x["ref"], x["tags"]) for x in exported if "tags" in x] == [(ids[0], ["Winter2024"])]
