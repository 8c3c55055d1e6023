"""Runs automatic recall on example memories, in a scratch library that is deleted afterwards."""

import tempfile
from pathlib import Path

import afterword

PROMPTS = (
    "Which port does our staging box expose?",
    "add a migration for the invoices table",
    "what Node version do the builds use?",
    "上线之前要不要清缓存？",
    "Explain how quicksort works",
    "ok, thanks",
)


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as scratch,
        afterword.open(cwd=scratch, home=Path(scratch, "home")) as memory,
    ):
        report = memory.import_file(Path(__file__).with_name("memories.jsonl"))
        print(f"Imported {report.imported} example memories. {memory.status().model.detail}")
        for prompt in PROMPTS:
            print(f"\n> {prompt}")
            print(memory.context(prompt).text or "(nothing is injected)")


if __name__ == "__main__":
    main()
