"""What is reported, and the figure that each row must reach."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Row:
    """One reported figure, and its target if it has one."""

    label: str
    key: str
    at_least: float | None = None
    at_most: float | None = None

    def verdict(self, value: float | None) -> str:
        if value is None:
            return ""
        if self.at_least is not None:
            return f"≥ {self.at_least:g}" + ("" if value >= self.at_least else " **missed**")
        if self.at_most is not None:
            return f"≤ {self.at_most:g}" + ("" if value <= self.at_most else " **missed**")
        return ""


GATE = (
    Row("needed memory injected", "injected", at_least=80),
    Row("silent on empty prompts", "silent", at_least=90),
    Row("mean hits when any", "mean_hits", at_most=3),
)
FIRST_MOVES = (replace(GATE[0], at_least=92), GATE[1])
_RANKING = {
    "locomo": Row("recall@10", "recall", at_least=81),
    "beam": Row("recall@10", "recall", at_least=60),
    "capretrieval": Row("nDCG@10", "ndcg", at_least=82),
    "gitbugs": Row("nDCG@10", "ndcg", at_least=66),
}

SPEED = (
    Row("Automatic recall, prompts up to 30 tokens, p50 ms", "short_p50", at_most=25),
    Row("the same, p95 ms", "short_p95", at_most=60),
    Row("the same, % of prompts with a hit", "short_found_percent"),
    Row("the same without the model, p50 ms", "keyword_p50"),
    Row("Automatic recall, pastes of 50 to 20,000 words, p95 ms", "long_p95", at_most=150),
    Row("Cold `afterword recall` by keyword, p50 ms", "cold_recall", at_most=150),
    Row("Cold `afterword context` by keyword, p50 ms", "cold_context", at_most=150),
    Row("numeric or model libraries that these load", "cold_heavy_imports", at_most=0),
    Row("First turn, while the model loads, ms", "first_turn", at_most=300),
    Row("the same with the engine's own start, ms", "start_and_first_turn"),
    Row("longest turn during the load and just after, ms", "longest_while_loading", at_most=300),
    Row("One durable write by an agent, p50 ms", "write_p50", at_most=25),
    Row("Engine without the model, MB", "mb_without_model", at_most=80),
    Row("Engine with the model, MB", "mb_with_model", at_most=480),
    Row("Engine when idle, MB", "mb_idle", at_most=120),
    Row("Python: first `recall`, which waits for the model, ms", "first_api_recall"),
    Row("Python: `recall`, p50 ms", "explicit_p50"),
    Row("Python: `remember`, whose vector follows later, p50 ms", "api_write_p50", at_most=25),
    Row("Python: `context` right after a write, p50 ms", "after_write_p50"),
    Row("Library on disk, MB", "disk_mb"),
)

FOOTPRINT = (
    Row("Five sessions and their model, PSS, MB", "pss", at_most=450),
    Row("the model's process alone", "model_pss"),
    Row("the sum of their RSS, which counts shared pages in each process", "rss"),
    Row("A backlog: messages and excerpts a second", "records_per_second", at_least=150),
    Row("the messages alone, over the same time", "messages_per_second", at_least=150),
    Row("A prompt meanwhile, p50 ms", "busy_p50"),
    Row("the same, p95 ms", "busy_p95"),
    Row("A prompt afterwards, p50 ms", "calm_p50"),
    Row("the same, p95 ms", "calm_p95"),
)

COLD_HOOKS = (
    Row("A prompt by keyword, with nobody to lend the model, p50 ms", "keyword_p50", at_most=150),
    Row("the same, p95 ms", "keyword_p95"),
    Row("the same in Codex, p50 ms", "codex_p50", at_most=150),
    Row("A prompt when a running engine's model has gone idle, p50 ms", "idle_p50"),
    Row("A stop that captures one turn of a long transcript, p50 ms", "stop_p50"),
    Row("that transcript, MB", "transcript_mb"),
)

HOOKS = (
    Row("Prompts", "UserPromptSubmit_count"),
    Row("those that get an injection", "prompts_injected"),
    Row("A prompt, p50 ms", "UserPromptSubmit_p50"),
    Row("the same, p95 ms", "UserPromptSubmit_p95"),
    Row("A prompt as soon as the server is up, p50 ms", "early_prompt_p50"),
    Row("Tool calls", "call_count"),
    Row("All hooks of one tool call, p50 ms", "call_p50"),
    Row("the same, mean ms", "call_mean"),
    Row("the same, p95 ms", "call_p95"),
    Row("A stop, p50 ms", "Stop_p50", at_most=10),
    Row("A session's start with the server up, p50 ms", "SessionStart_p50", at_most=50),
    Row("the same while the server starts", "early_start_p50"),
)
HOOKS_TO_PEER = (
    Row("A prompt, p50", "UserPromptSubmit_p50", at_most=33.3),
    Row("A prompt, p95", "UserPromptSubmit_p95", at_most=50),
    Row("A tool call, p50", "call_p50", at_most=100),
)
"""These are percentages of the same figure of a peer."""
BARE_PYTHON = Row("A bare Python start, p50 ms", "python_p50")
HOOKS_TO_PYTHON = Row("A tool call's mean, % of that start", "call_mean", at_most=100)

CLIENTS = (
    Row("An empty prompt, which the server answers at once", "empty", at_most=3),
    Row("A session's start, as soon as the server has connected", "early_start", at_most=3),
    Row("A later session's start", "start", at_most=3),
    Row("A prompt", "prompt", at_most=3),
    Row("Before a call", "before", at_most=3),
    Row("After a call", "after", at_most=3),
    Row("A reply", "reply", at_most=3),
    Row("A stop", "stop", at_most=3),
)
"""These are multiples of a Python start."""

VIEW = Row("A view of the page, ms", "view", at_most=200)

QUICK_COMMAND = Row("A command that a person waits for, s", "seconds", at_most=0.5)
QUICK_COMMANDS = ("list", "review list")
WRITE_LOCK = Row("Another writer's longest wait, s", "lock", at_most=2)

VERSUS = (
    Row("Warm search, p50 ms", "warm_p50", at_least=5),
    Row("Warm search, p95 ms", "warm_p95"),
    Row("One search in a new process, p50 ms", "cold_p50", at_least=10),
)
"""Here the target is how many times faster Afterword is than the fastest peer."""

FITTING, HELD_OUT, CROWDED, DECISIONS = "fitting", "held-out", "held-out crowded", "decisions"
STORIES = (
    Row("Delivered, %", "delivered"),
    Row("Silent on quiet turns, %", "silent"),
    Row("Sessions with a stale fact, %", "stale"),
    Row("Tokens a session", "mean_tokens"),
    Row("the most", "most_tokens"),
    Row("Hooks that failed", "faults", at_most=0),
)
_WEEKS_TARGETS = {
    "silent": {"at_least": 85},
    "stale": {"at_most": 5},
    "mean_tokens": {"at_most": 1500},
}
_STORY_TARGETS = {
    HELD_OUT: {"delivered": {"at_least": 75}, **_WEEKS_TARGETS},
    CROWDED: _WEEKS_TARGETS,
    DECISIONS: {"delivered": {"at_least": 90}, "mean_tokens": {"at_most": 1200}},
}
_NOTES_TARGETS = {
    "delivered": {"at_least": 92},
    "silent": {"at_least": 85},
    "mean_tokens": {"at_most": 1200},
}
STORIES_WITH_NOTES = [replace(row, **_NOTES_TARGETS.get(row.key, {})) for row in STORIES]
CROWDING = Row("Delivered, points below held-out", "crowding", at_most=10)

SESSIONS = (
    Row("Sessions", "sessions"),
    Row("Typed prompts", "prompts"),
    Row("Prompts that get an injection, %", "injected", at_most=25),
    Row("Tool calls", "calls"),
    Row("Tool calls that get an injection, %", "calls_injected", at_most=3),
    Row("before the call", "PreToolUse"),
    Row("after it", "PostToolUse"),
    Row("after its failure, in Claude Code", "PostToolUseFailure"),
    Row("after its batch", "PostToolBatch"),
    Row("Subagents", "subagents"),
    Row("Subagents that get an injection at their start, %", "subagents_injected"),
    Row("Tokens a session, without its subagents'", "mean_tokens", at_most=1500),
    Row("the most", "most_tokens"),
    Row("Hooks that failed", "faults", at_most=0),
)
USEFUL = Row("Useful, %", "useful", at_least=60)

REAL_HARVEST = (
    Row("Logs", "files"),
    Row("MB", "log_mb"),
    Row("Messages", "messages"),
    Row("CPU, s", "cpu_seconds"),
    Row("the same for 200 MB", "cpu_seconds_for_200_mb", at_most=5),
    Row("Peak memory, MiB", "peak_mib", at_most=200),
)


def story_rows(group: str) -> list[Row]:
    targets = _STORY_TARGETS.get(group, {})
    return [replace(row, **targets.get(row.key, {})) for row in STORIES]


def rows_of(name: str) -> tuple[Row, ...]:
    """A set's rows, the headline first."""
    if "coding" in name:
        return GATE
    return (_RANKING.get(name, Row("nDCG@10", "ndcg")),)


def shown(scores: dict[str, float | None], key: str) -> float | None:
    """Return a score for display, with fractions as percentages."""
    value = scores[key]
    return value if value is None or key == "mean_hits" else 100 * value
