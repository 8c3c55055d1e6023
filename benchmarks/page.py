"""How long the page takes to answer for each view, from the request to its last byte."""

import random
import signal
import subprocess
import sys
from datetime import timedelta
from functools import partial
from time import sleep
from urllib.parse import urljoin

import httpx2

import afterword
from afterword.records import now
from afterword.store.usage import RecordTouch, UsageEvent
from benchmarks import libraries
from benchmarks.libraries import PROJECT
from benchmarks.sandbox import BenchmarkError, Record
from benchmarks.timing import milliseconds, seconds
from benchmarks.workload import FULL, Size, Workload

ALL_MEMORIES = Size(0, 100_000)
PROMPTS_A_DAY = 100
AUDITED_DAYS = 90
WAITING = 20
_REPEATS = 7
_TURNS_PER_SESSION = 20
_TYPING_SECONDS = 2
_WAIT_SECONDS = 300


def measure(workload: Workload, scale: float, *, fresh: bool) -> Record:
    figures = {}
    for size in (FULL.times(scale), ALL_MEMORIES.times(scale)):
        with libraries.copy_of(libraries.synthetic(workload, size, fresh=fresh), model=True):
            views = _prepare(workload, size, round(PROMPTS_A_DAY * scale) or 1)
            figures[str(size)] = _time(views, workload.short_prompts(size, _REPEATS + 2, "page"))
    return figures


def _prepare(workload: Workload, size: Size, prompts_a_day: int) -> dict[str, str]:
    """Add a full review queue and a full audit, and return the address of each view."""
    rng = random.Random(0)
    with afterword.open(PROJECT) as library:
        waiting = workload.writer("waiting").memories(WAITING)
        libraries.load(library, (each | {"trust": "pending"} for each in waiting))
        memories = library.memories()
        with library.workspace.write() as txn:
            add = partial(txn.tables.usage.add, txn.view.project)
            for turn in range(AUDITED_DAYS * prompts_a_day):
                time = (now() - timedelta(days=turn / prompts_a_day)).timestamp()
                use = partial(
                    UsageEvent, session=f"s{turn // _TURNS_PER_SESSION}", host="dsh", time=time
                )
                hits = [x.id for x in rng.choices(memories, k=rng.randint(0, 3))]
                for kind, stage in (("prompt", "retrieved"), ("delivery", "injected")):
                    touches = [RecordTouch(x, stage, ("keyword",)) for x in hits]
                    add(use(kind, touches=touches, tokens=60, searched=kind == "prompt"))
        sessions = library.history.sessions()
        entity = library.graph().entities[0].name
    words = memories[0].text.split()
    return {
        "Home": "home",
        "Home, one category": "home?category=decisions",
        "Review, with 20 waiting": "review",
        "Review: saved by agents": "review?tab=notes",
        "Review: doubts": "doubts",
        "Memories": "memories",
        "Memories, the last page": "memories?page=99999",
        "Memories, one letter typed": "memories?q=s",
        "Memories, two words typed": str(httpx2.URL("memories", params={"q": " ".join(words[:2])})),
        "Memories, filtered": "memories?kind=decision",
        "The tree": "tree",
        "One memory": f"memory?id={memories[0].id}",
        "History": "history",
        "History, searched": str(httpx2.URL("history", params={"q": " ".join(words[:2])})),
        "History, until a day": f"history?until={now().date() - timedelta(days=30)}",
        "One session": f"session?id={sessions[-1].id if sessions else 's0'}",
        "Graph": "graph",
        "Graph, the largest entity": str(httpx2.URL("graph", params={"entity": entity})),
        "Health, 30 days": "health",
        "Health: the library": "status",
        "Projects": "projects",
        "A project's settings": "project",
        # Last, since it starts loading the model.
        "Recall: past turns": "recall",
    }


def _time(views: dict[str, str], prompts: list[str]) -> Record:
    command = [sys.executable, "-m", "afterword", "ui", "--no-open"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=PROJECT, encoding="utf-8", **pipes) as server:
        try:
            link = server.stdout.readline().strip()
            with httpx2.Client(
                base_url=urljoin(link, "here/"),
                headers={"Origin": urljoin(link, "/").rstrip("/")},
                trust_env=False,
                timeout=_WAIT_SECONDS,
            ) as client:
                client.get(link)
                samples = {
                    name: [seconds(_fetch, client, address) for _ in range(_REPEATS + 1)]
                    for name, address in views.items()
                }
                sleep(_TYPING_SECONDS)
                trials = [seconds(_fetch, client, "trial", {"prompt": x}) for x in prompts]
                samples[f"Recall: a prompt, the first after {_TYPING_SECONDS} s of typing"] = trials
        finally:
            server.send_signal(signal.SIGINT)
    return {
        name: {"first": 1000 * first, "p50": milliseconds(later, 50)}
        for name, (first, *later) in samples.items()
    }


def _fetch(client: httpx2.Client, address: str, values: Record | None = None) -> None:
    answer = client.request("POST" if values else "GET", address, json=values)
    if answer.status_code != 200:
        raise BenchmarkError(f"{address} answered {answer.status_code}: {answer.text[-500:]}")
