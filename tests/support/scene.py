"""A month of data for a made-up project, with something for every view of the page."""

import json
import random
from datetime import timedelta
from pathlib import Path

from support.history import harvest, host_log, sql
from support.hooks import HookedHost
from support.library import as_agent, configure, import_rows

from afterword.records import now
from afterword.store.usage import RecordTouch, UsageEvent

CORPUS = Path(__file__).resolve().parents[2] / "benchmarks" / "data" / "coding" / "infra"
PARENTS = {"decision": "decisions", "failure": "failures", "procedure": "procedures"}
TODAY = [
    ("Which port does staging listen on?", "Staging listens on port 8443."),
    (
        "No, that's wrong: staging listens on port 9443 since the move behind the gateway.",
        "Understood. I changed the health check in `deploy/staging.yaml` to 9443.",
    ),
    (
        "We decided to use Valkey instead of Redis for the job queue, because of the licence.",
        "I will switch the `queue-worker` chart to Valkey.",
    ),
    (
        "以后发布前必须先跑 just smoke，不要直接部署到生产环境。",
        "好的，发布前我会先运行 `just smoke`。",
    ),
]


def build(library, home):
    """Fill the library, and return the id of a memory that has several revisions."""
    project, rng = library.workspace.cwd, random.Random(8)
    memories, queries = (
        [json.loads(x) for x in (CORPUS / name).read_text(encoding="utf-8").splitlines()]
        for name in ("memories.jsonl", "queries.jsonl")
    )
    for row in memories:
        row["created"] = (now() - timedelta(days=rng.uniform(8, 120))).isoformat()
        if topic := PARENTS.get(row.get("kind")):
            row["parent"] = f"topic:{topic}"
    import_rows(library, *memories, *_past_sessions(queries, rng))
    library.projects.rename("harbour-infra")
    _past_use(library, queries, rng)

    (project / "deploy").mkdir()
    (project / "deploy" / "old.sh").write_text("rsync -a build/ web1:/srv\n", encoding="utf-8")
    library.remember("Releases are copied to the servers by deploy/old.sh.", kind="procedure")
    (project / "deploy" / "old.sh").unlink()
    library.remember("Never run terraform apply from a laptop; CI does it.", kind="rule")
    library.remember("The nightly backup runs at 02:00 and keeps 14 copies.")
    library.remember("The nightly backup runs at 02:00 and keeps 30 copies.")
    port = library.remember("Staging listens on port 8080.", tags=["staging", "gateway"]).id
    library.update(port, text="Staging listens on port 8443.")
    library.connect("staging", "runs behind", "gateway")
    (project / "wiki").mkdir()
    (project / "wiki" / "on-call.md").write_text("# On call\n\nPage the owner.\n", encoding="utf-8")
    library.sources.add_folder(project / "wiki")

    host = HookedHost("claude-code", home, project)
    for prompt, reply in TODAY:
        host.turn(prompt, reply)
    log = host_log(home, project, session="torn")
    log.write_bytes(log.read_bytes() + b"{not json}\n")
    harvest(library)
    agent = as_agent(library)
    agent.remember("The `queue-worker` pods need 512 MiB, or the report job is killed.")
    return port


def _past_sessions(queries, rng):
    for number, query in enumerate(queries[:36]):
        start = now() - timedelta(days=1 + number // 3, hours=rng.uniform(0, 12))
        for turn in range(rng.randint(1, 9)):
            message = query if not turn else rng.choice(queries)
            time = start + timedelta(minutes=17 * turn)
            common = {"session": f"past-{number}", "host": ("dsh", "codex")[number % 2]}
            yield common | {"role": "user", "text": message["query"], "time": time.isoformat()}
            later = (time + timedelta(minutes=2)).isoformat()
            yield common | {"role": "assistant", "text": "Done; the checks pass.", "time": later}


def _past_use(library, queries, rng):
    ids = {memory.ref: memory.id for memory in library.memories()}
    with library.workspace.write() as txn:
        for day in range(1, 30):
            for turn in range(rng.randint(0, 4) if day % 7 < 2 else rng.randint(12, 40)):
                time = (now() - timedelta(days=day, minutes=turn)).timestamp()
                lanes = tuple(rng.sample(["keyword", "meaning", "trigger"], 2))
                found = [ids[ref] for ref in rng.choice(queries)["relevant"]]
                stages = {"prompt": "retrieved", "delivery": "injected", "reply": "claimed"}
                for kind, stage in list(stages.items())[: rng.choice((2, 3, 3))]:
                    touches = [RecordTouch(record, stage, lanes) for record in found]
                    tokens = 60 * len(found) * (kind == "delivery")
                    use = UsageEvent(
                        kind, f"day-{day}", "dsh", time, touches, tokens, kind == "prompt"
                    )
                    txn.tables.usage.add(txn.view.project, use)
    for value, hours in (("off", 40), ("conversation", 34)):
        configure(library, for_project=True, capture=value)
        sql(
            library,
            "UPDATE switches SET time = time - ? WHERE value = ?",
            hours * 3600,
            f'"{value}"',
        )
