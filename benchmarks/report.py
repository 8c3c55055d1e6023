"""Turns figures into Markdown."""

from collections.abc import Iterable, Iterator, Sequence

from benchmarks.corpora import OWN_HELD_OUT, OWN_TUNED
from benchmarks.libraries import ANCHORS
from benchmarks.quality import WITH_MODEL, WITHOUT_MODEL
from benchmarks.replay.scoring import percent
from benchmarks.sandbox import Record
from benchmarks.targets import (
    BARE_PYTHON,
    CLIENTS,
    COLD_HOOKS,
    CROWDED,
    CROWDING,
    FIRST_MOVES,
    FOOTPRINT,
    GATE,
    HELD_OUT,
    HOOKS,
    HOOKS_TO_PEER,
    HOOKS_TO_PYTHON,
    QUICK_COMMAND,
    QUICK_COMMANDS,
    REAL_HARVEST,
    SESSIONS,
    SPEED,
    STORIES,
    STORIES_WITH_NOTES,
    USEFUL,
    VERSUS,
    VIEW,
    WRITE_LOCK,
    rows_of,
    shown,
    story_rows,
)
from benchmarks.workload import SUBJECTS

_PEER_GATE = (
    "BM25 and the peers have no gate. Each injects its first five hits when its top score passes "
    "the threshold that is silent on 90% of these same empty prompts, which flatters it."
)
_PEERS = (
    "The peers use all-MiniLM-L6-v2 and their default search. They get each record whole, with its "
    "title or speaker and without its date. mem0ai runs with `infer=False` and without spaCy; its "
    "keyword search is on, with this benchmark's stop words. That model knows only English, so "
    "their figures on Chinese say little about what they would do with another."
)
_SYNTHETIC_DATA = (
    "The text is generated. Queries and writes are embedded by the real model. In Afterword's "
    f"libraries {SUBJECTS} memories have real vectors, and the other records have stand-ins, mixed "
    f"from {ANCHORS} real vectors and noise."
)
_ENGINE = (
    "Rows that are not marked cold or Python go through a real engine process. Memory is the most "
    "seen after any turn: resident, children included, in units of 2^20 bytes."
)
_FOOTPRINT = (
    "Claude Code sessions, through the installed hooks and MCP servers. Memory is the most seen "
    "after any turn, in units of 2^20 bytes."
)
_HOOKS = (
    "Real Claude Code sessions that are not in the history, through the hooks that each installer "
    "registered. Afterword's vectors of messages, which automatic recall does not use, are "
    "stand-ins. A larger history is made of varied copies, whose vectors are all stand-ins."
)
_OWN = "The coding sets are model-written and model-labelled."


def quality(systems: Record) -> str:
    def rows() -> Iterator[list[object]]:
        for name in next(iter(systems.values())):
            for row in rows_of(name):
                values = {system: shown(sets[name], row.key) for system, sets in systems.items()}
                yield [name, row.label, *values.values(), row.verdict(values.get(WITH_MODEL))]

    has_peers = not systems.keys() <= {WITH_MODEL, WITHOUT_MODEL, "BM25"}
    notes = [_OWN, _PEER_GATE, _PEERS if has_peers else ""]
    text = _section("Quality", ["Set", "Figure", *systems, "Target"], rows(), *notes)
    ours = {name: systems[name] for name in (WITH_MODEL, WITHOUT_MODEL) if name in systems}
    return "\n".join([text, _by_corpus(ours), _by_group(ours)]) if ours else text


def triggers(systems: Record) -> str:
    return gate(systems, "The gate with triggers")


def gate(systems: Record, title: str = "The gate in other libraries") -> str:
    rows = (
        [name, system, *(shown(sets[name], row.key) for row in GATE)]
        for name in systems[WITH_MODEL]
        for system, sets in systems.items()
    )
    return _section(
        title,
        ["The coding set", "System", *(row.label for row in GATE)],
        rows,
        "The padding comes from the other sets. Some of it is about programming and may well bear "
        "on an empty prompt, but injecting it always counts as a failure.",
    )


def speed(sizes: Record) -> str:
    largest = [*sizes.values()][-1]
    rows = (
        [row.label, *(each[row.key] for each in sizes.values()), row.verdict(largest[row.key])]
        for row in SPEED
    )
    return _section("Speed", ["What", *sizes, "Target"], rows, _SYNTHETIC_DATA, _ENGINE)


def hooks(sizes: Record) -> str:
    def rows(figures: Record) -> Iterator[list[object]]:
        products = figures["products"]
        ours, *_ = products.values()
        others = [""] * (len(products) - 1)
        for row in HOOKS:
            values = [each.get(row.key) for each in products.values()]
            yield [row.label, *values, row.verdict(values[0])]
        for name, peer in [*products.items()][1:]:
            for row in HOOKS_TO_PEER:
                share = percent(ours.get(row.key, 0), peer.get(row.key, 0))
                yield [f"{row.label}, % of {name}'s", share, *others, row.verdict(share)]
        python = figures[BARE_PYTHON.key]
        yield [BARE_PYTHON.label, python, *others, ""]
        share = percent(ours.get(HOOKS_TO_PYTHON.key, 0), python)
        yield [HOOKS_TO_PYTHON.label, share, *others, HOOKS_TO_PYTHON.verdict(share)]

    return "\n".join(
        _section(
            f"Installed hooks, after {size} with {figures['messages']:,} messages",
            ["What", *figures["products"], "Target"],
            rows(figures),
            _HOOKS,
        )
        for size, figures in sizes.items()
    )


def moves(moments: Record) -> str:
    def rows() -> Iterator[list[object]]:
        for name, figures in last.items():
            parts = {"all": [each[name] for each in moments.values()]}
            for kind in ("corpora", "groups"):
                for part in figures[kind] if len(figures[kind]) > 1 else ():
                    parts[part] = [each[name][kind][part] for each in moments.values()]
            for part, scores in parts.items():
                for row, count in zip(FIRST_MOVES, ("queries", "empty"), strict=True):
                    values = [shown(each, row.key) for each in scores]
                    verdict = row.verdict(values[-1]) if part == "all" else ""
                    if scores[0][count]:
                        yield [name, part, scores[0][count], row.label, *values, verdict]

    *_, last = moments.values()
    return _section(
        "Coding prompts with the agent's first move, through Claude Code's hooks",
        ["Set", "Part", "Prompts", "Figure, %", *moments, "Target"],
        rows(),
        _OWN,
        "The first moves are model-written, without sight of the memories.",
    )


def cold(figures: Record) -> str:
    rows = ([row.label, figures[row.key], row.verdict(figures[row.key])] for row in COLD_HOOKS)
    title = f"Cold hooks, at {figures['size']}"
    return _section(title, ["What", "Figure", "Target"], rows, _SYNTHETIC_DATA)


def footprint(figures: Record) -> str:
    rows = ([row.label, figures[row.key], row.verdict(figures[row.key])] for row in FOOTPRINT)
    title = f"Memory and the backlog, at {figures['size']}"
    return _section(title, ["What", "Figure", "Target"], rows, _SYNTHETIC_DATA, _FOOTPRINT)


def page(figures: Record) -> str:
    def rows() -> Iterator[list[object]]:
        for view in next(iter(figures.values())):
            times = [each[view][which] for each in figures.values() for which in ("first", "p50")]
            yield [view, *times, VIEW.verdict(max(times))]

    sizes = (f"{size}: {which}" for size in figures for which in ("first", "p50"))
    return _section("The page's views, in ms", ["View", *sizes, "Target"], rows(), _SYNTHETIC_DATA)


def commands(sizes: Record) -> str:
    def rows() -> Iterator[list[object]]:
        for name, large in largest.items():
            times = [*(each[name]["cpu"] for each in sizes.values()), large["seconds"]]
            is_quick = name.partition(",")[0] in QUICK_COMMANDS
            yield [
                f"`{name}`",
                *(f"{x:.2f}" for x in times),
                QUICK_COMMAND.verdict(large["seconds"]) if is_quick else "",
                *(f"{large[key]:.2f}" for key in ("lock_cpu", "lock")),
                WRITE_LOCK.verdict(large["lock"]),
            ]

    *_, largest = sizes.values()
    headings = ["Command or tool", *(f"CPU at {size}" for size in sizes), "Elapsed", "Target"]
    return _section(
        "Commands and tools, in seconds",
        [*headings, "CPU during the longest wait", "Another writer's longest wait", "Target"],
        rows(),
        "The model is off. From Elapsed on, the columns are for the largest library.",
    )


def versus(figures: Record) -> str:
    def rows() -> Iterator[list[object]]:
        for row in VERSUS:
            ours, *theirs = (each[row.key] for each in figures["systems"].values())
            yield [row.label, ours, *theirs, min(theirs) / ours, row.verdict(min(theirs) / ours)]

    return _section(
        f"Speed against the peers, at {figures['size']}",
        ["What", *figures["systems"], "Times faster", "Target"],
        rows(),
        "A warm search embeds its query in all three. In a new process Afterword searches by "
        "keyword, and the peers load their model.",
        _SYNTHETIC_DATA,
    )


def harvest(figures: Record) -> str:
    rows = ([name.replace("_", " "), value] for name, value in figures["generated"].items())
    text = _section("Harvest of generated logs", ["What", "Figure"], rows)
    if real := figures.get("real"):
        rows = ([row.label, real[row.key], row.verdict(real[row.key])] for row in REAL_HARVEST)
        text += "\n" + _section("Harvest of real logs", ["What", "Figure", "Target"], rows)
    return text


def notes(groups: Record) -> str:
    return stories(groups, has_notes=True)


def stories(groups: Record, *, has_notes: bool = False) -> str:
    def rows() -> Iterator[list[object]]:
        for name, figures in groups.items():
            for row in STORIES_WITH_NOTES if has_notes else story_rows(name):
                value, count = figures[row.key], ""
                if isinstance(value, list):
                    value, count = percent(*value), _out_of(value)
                yield [name, row.label, value, count, row.verdict(value)]
            if name == CROWDED:
                lost = percent(*groups[HELD_OUT]["delivered"]) - percent(*figures["delivered"])
                yield [name, CROWDING.label, lost, "", CROWDING.verdict(lost)]

    by_kind = (
        [kind, *(_out_of(each["kinds"].get(kind)) for each in groups.values())]
        for kind in sorted({kind for each in groups.values() for kind in each["kinds"]})
    )
    headings = ["Stories", "What", "Figure", "Count", "Target"]
    text = _section("Stories", headings, rows(), "The needs are model-labelled.")
    return f"{text}\n{_section('Delivered, by kind', ['Kind', *groups], by_kind)}"


def hosts(figures: Record) -> str:
    def cell(value: object) -> object:
        return _out_of(value) if isinstance(value, list) else value

    rows = (
        [row.label.removesuffix(", %"), *(cell(each[row.key]) for each in figures.values())]
        for row in STORIES
    )
    return _section("Stories in each host", ["What", *figures], rows)


def clients(figures: Record) -> str:
    def rows() -> Iterator[list[object]]:
        for host, times in figures.items():
            for row in (each for each in CLIENTS if each.key in times):
                ratios = [times[row.key] / times[start] for start in ("python", "isolated")]
                cells = (cell for ratio in ratios for cell in (ratio, row.verdict(ratio)))
                yield [host, row.label, times[row.key], *cells]

    headings = ["Host", "Event", "p50 ms", 'In starts of `python -c ""`', "Target"]
    starts = (
        f"{host}: the starts took {x['python']:.1f} and {x['isolated']:.1f} ms, "
        f"at a load of {x['load']:.1f}."
        for host, x in figures.items()
    )
    return _section(
        "Hooks that are commands", [*headings, "With `-I -S`", "Target"], rows(), *starts
    )


def sessions(groups: Record) -> str:
    def rows() -> Iterator[list[object]]:
        for row in SESSIONS:
            values = [each[row.key] for each in groups.values()]
            yield [row.label, *values, row.verdict(values[-1] if values else None)]

    note = "The target is for the last column."
    return _section("Real sessions", ["What", *groups, "Target"], rows(), note)


def usefulness(versions: Record) -> str:
    rows = (
        [name, percent(*share), _out_of(share), USEFUL.verdict(percent(*share))]
        for name, share in versions.items()
    )
    headings = ["Version", USEFUL.label, "Count", "Target"]
    return _section("Injections, labelled blind", headings, rows)


def candidates(files: Record) -> str:
    rows = (
        [name, each["messages"], 100 * each["precision"], 100 * each["recall"]]
        for name, each in files.items()
    )
    return _section(
        "Candidates proposed from history",
        ["Set", "Messages", "Precision", "Recall"],
        rows,
        "The messages are model-written and model-labelled.",
    )


def secrets(figures: Record) -> str:
    found = _section(
        "Made-up secrets",
        ["Group", "Secrets", "Found"],
        ([name, x["secrets"], x["found"]] for name, x in figures["recall"].items()),
        "They are model-written. One counts only if all of it is found, in every drawing.",
    )
    alarms = _section(
        "Alarms in ordinary text",
        ["Text", "Texts", "MB", "Flagged", "MB a second"],
        (
            [name, x["texts"], x["mb"], len(x["flagged"]), x["mb"] / x["seconds"]]
            for name, x in figures["alarms"].items()
        ),
    )
    return f"{found}\n{alarms}"


def sync(figures: Record) -> str:
    return _section(
        "A first sync",
        ["Remote", "Memories", "Send s", "Receive s", "MB on the remote"],
        ([name, *each.values()] for name, each in figures.items()),
    )


def relay(figures: Record) -> str:
    return _section(
        "The relay",
        ["Request", "Count", "Per second", "p50 ms", "p95 ms"],
        ([name, *figures[name].values()] for name in ("push", "pull")),
        f"{figures['devices']} devices at once, batches of {figures['batch_bytes']:,} bytes, two "
        "replicas on PostgreSQL, one killed halfway through the pushes.",
        f"Of {figures['acknowledged']:,} acknowledged batches, {figures['lost']} were lost.",
        f"{figures['failed']} pushes failed. A pull asks for the heads and then for one stream.",
    )


def _by_corpus(systems: Record) -> str:
    rows = (
        [name, corpus, row.label]
        + [shown(sets[name]["corpora"][corpus], row.key) for sets in systems.values()]
        for name, figures in systems[WITH_MODEL].items()
        if len(figures["corpora"]) > 1 or name in (OWN_TUNED, OWN_HELD_OUT)
        for corpus in figures["corpora"]
        for row in rows_of(name)[:2]
    )
    return _section("Quality by corpus", ["Set", "Corpus", "Figure", *systems], rows)


def _by_group(systems: Record) -> str:
    rows = (
        [name, group, scores[count], row.label]
        + [shown(sets[name]["groups"][group], row.key) for sets in systems.values()]
        for name, figures in systems[WITH_MODEL].items()
        if rows_of(name) == GATE
        for row, count in zip(GATE, ("queries", "empty"), strict=False)
        for group, scores in figures["groups"].items()
        if scores[count]
    )
    return _section("The gate by group", ["Set", "Group", "Prompts", "Figure", *systems], rows)


def _section(
    title: str, headings: Sequence[str], rows: Iterable[Sequence[object]], *notes: str
) -> str:
    lines = [headings, ["---"] * len(headings), *([_cell(each) for each in row] for row in rows)]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join(filter(None, [f"## {title}", table, " ".join(notes).strip()])) + "\n"


def _out_of(share: Sequence[int] | None) -> str | None:
    return None if share is None else f"{share[0]} of {share[1]}"


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.1f}"
    if isinstance(value, int):
        return f"{value:,}"
    return "-" if value is None else str(value)
