"""How many made-up secrets the rules find, and what they flag in ordinary text."""

import sysconfig
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from afterword.text.secrets import find_secrets
from benchmarks.corpora import Sets, plain_text
from benchmarks.sandbox import ROOT, Record, read_records
from benchmarks.secrets_made_up import GROUPS, MadeUp, made_up

DRAWS = 20

_Texts = Iterable[tuple[str, str]]


def measure(shared: Sets) -> Record:
    return {"recall": recall(), "alarms": {name: alarms(x) for name, x in _ordinary(shared)}}


def recall(draws: int = DRAWS) -> Record:
    """Count the secrets whose whole value is detected in each of `draws` random draws."""
    drawn = [secret for seed in range(draws) for secret in made_up(seed)]
    figures = {}
    for group, cases in GROUPS.items():
        missed = {(x.shape, x.pattern) for x in drawn if x.group == group and not is_found(x)}
        found = len(cases) - len(missed)
        figures[group] = {"secrets": len(cases), "found": found, "missed": sorted(missed)}
    return figures


def is_found(secret: MadeUp) -> bool:
    start = secret.text.index(secret.value)
    left = set(range(start, start + len(secret.value)))
    for span in find_secrets(secret.text):
        left -= set(range(span.start, span.end))
    return not left


def alarms(texts: _Texts) -> Record:
    """Scan texts, and list where they are flagged, without the values, which might be real."""
    count = size = 0
    seconds, flagged = 0.0, {}
    for source, text in texts:
        started = time.process_time()
        found = find_secrets(text)
        seconds += time.process_time() - started
        count, size = count + 1, size + len(text.encode(errors="replace"))
        if found:
            flagged[source] = [text.count("\n", 0, each.start) + 1 for each in found]
    return {"texts": count, "mb": size / 1e6, "flagged": flagged, "seconds": seconds}


def _ordinary(shared: Sets) -> Iterator[tuple[str, _Texts]]:
    standard = Path(sysconfig.get_path("stdlib"))
    modules = [x for x in standard.rglob("*.py") if _is_library(x.relative_to(standard))]
    yield "Python's standard library, by file", _files(standard, modules)
    own = [*ROOT.glob("README*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("src/**/*.py")]
    yield "Afterword's docs and source, by file", _files(ROOT, own)
    yield "Afterword's benchmark texts", _rows(ROOT / "benchmarks" / "data")
    for name, corpora in shared.items():
        records = ((x.name, n, record) for x in corpora for n, record in enumerate(x.records, 1))
        yield name, ((f"{corpus}:{n}", plain_text(record)) for corpus, n, record in records)


def _is_library(path: Path) -> bool:
    """Whether a path is in the standard library proper: not its tests or site-packages."""
    return {"site-packages", "test", "tests", "idle_test"}.isdisjoint(path.parts)


def _files(root: Path, paths: list[Path]) -> _Texts:
    for path in sorted(paths):
        yield str(path.relative_to(root)), path.read_text(encoding="utf-8", errors="replace")


def _rows(folder: Path) -> _Texts:
    for path in sorted(folder.rglob("*.jsonl")):
        for number, row in enumerate(read_records(path), 1):
            text = "\n".join(x for x in row.values() if isinstance(x, str))
            yield f"{path.relative_to(folder)}:{number}", text
