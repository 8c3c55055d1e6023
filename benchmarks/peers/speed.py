"""Afterword and the peers on the same records and prompts, one after the other."""

import afterword
from benchmarks import libraries, sandbox, timing
from benchmarks.corpora import plain_text
from benchmarks.peers.running import PEERS
from benchmarks.quality import WITH_MODEL
from benchmarks.sandbox import Record
from benchmarks.speed import Run
from benchmarks.timing import milliseconds, seconds
from benchmarks.workload import AGAINST_PEERS, Workload

HITS = 5
WARM_UP = 3


def measure(workload: Workload, scale: float, *, fresh: bool) -> Record:
    run = Run(workload, AGAINST_PEERS.times(scale), scale)
    prompts, one_shots = run.prompts(60, "versus"), run.prompts(5, "once")
    texts = {record["ref"]: plain_text(record) for record in workload.memories(run.size)}
    # All the building comes first, so that the timings are close together.
    built = libraries.synthetic(workload, run.size, fresh=fresh)
    stores = {}
    for peer in PEERS:
        peer.install()
        stores[peer] = peer.store(texts, fresh=fresh)

    sandbox.note(f"Timing {run.size} against the peers")
    with libraries.copy_of(built, model=True):
        with afterword.open(libraries.PROJECT) as library:
            warm = [seconds(library.recall, prompt, HITS) for prompt in prompts]
            libraries.require_vectors(library)
        systems = {WITH_MODEL: _figures(warm, timing.cold_seconds("recall", one_shots))}
    for peer, store in stores.items():
        warm = peer.warm_seconds(store, prompts, HITS)
        systems[str(peer)] = _figures(warm, [peer.cold_seconds(store, x, HITS) for x in one_shots])
    return {"size": str(run.size), "systems": systems}


def _figures(warm: list[float], cold: list[float]) -> Record:
    return {
        "warm_p50": milliseconds(warm[WARM_UP:], 50),
        "warm_p95": milliseconds(warm[WARM_UP:], 95),
        "cold_p50": milliseconds(cold, 50),
    }
