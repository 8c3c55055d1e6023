"""Automatic recall: fires recall triggers, and adds what they find to an injection."""

from collections.abc import Sequence

from afterword.agent.injection import Injection
from afterword.agent.inputs import AgentAction, GoalRound, Session
from afterword.agent.model_wait import wait_for_model
from afterword.agent.notices import Notice, recall_notice
from afterword.agent.session_state import OpenSessions
from afterword.api.reader import Reader
from afterword.recall.pinned import OVER_BUDGET, pin_and_rule_hits
from afterword.recall.token_budget import Budget
from afterword.recall.triggers import TRIGGERS
from afterword.records import Context, Hit
from afterword.runtime.workspace import Workspace
from afterword.text.plurals import counted
from afterword.text.prompt_directives import parse_prompt

NEARLY_EMPTY = 3


def at_session_start(sessions: OpenSessions, injection: Injection) -> None:
    """Add the greeting and the start context, if they are due."""
    if greeting := _take_greeting(sessions, injection):
        injection.add(Notice("Memory: on", greeting))
    _add_start_context(sessions, injection)


def for_prompt(sessions: OpenSessions, injection: Injection, prompt: str) -> Context:
    """Add the hits for a prompt, and whatever the session has not yet been given at its start."""
    host, persisted = sessions.host, injection.persisted
    persisted.prompts += 1
    if host.reports_session_start:
        # Their time has passed. Here they would repeat on every prompt whenever the session state
        # cannot be saved.
        persisted.greeted = True
        # Not every host reports a start after a compaction. Its record shows that saving works.
        persisted.briefed |= not persisted.compacted_at
    workspace, parsed = sessions.workspace(injection.session), parse_prompt(prompt)
    if parsed.query and not parsed.skips_recall and workspace.settings().recalls:
        wait_for_model(sessions, injection.session)
    context = Reader(workspace).context(
        prompt, shown=persisted.shown, budget=_budget(workspace, injection)
    )
    if context.status != "off":
        if host.caveat and not persisted.greeted:
            injection.add(host.caveat)
        heading = TRIGGERS["prompt"].heading(context, [prompt])
        greeting = _take_greeting(sessions, injection)
        injection.add_recall(recall_notice(heading, context, greeting), context, "prompt")
    if context.status in ("found", "no match"):
        _add_start_context(sessions, injection)
    return context


def for_goal(sessions: OpenSessions, injection: Injection, goal: GoalRound) -> Context | None:
    """Treat a goal's objective as a prompt, in the rounds that `goal_recall` selects."""
    settings = sessions.settings(injection.session)
    is_first = goal.goal not in injection.persisted.goals
    is_scheduled = goal.round == 1 or goal.round % settings.goal_recall_every == 0
    if not {"first": is_first, "every": is_scheduled, "off": False}[settings.goal_recall]:
        return None
    if is_first:
        injection.persisted.goals.append(goal.goal)
    return for_prompt(sessions, injection, goal.objective)


def for_subagent(sessions: OpenSessions, injection: Injection, tasks: Sequence[str]) -> None:
    """Add a subagent's start context, if it is due, and the hits for its tasks."""
    if not injection.persisted.briefed:
        injection.persisted.briefed = True
        _fire(sessions, injection, "subagent")
    if query := "\n".join(parse_prompt(task).query for task in tasks).strip():
        sessions.state(injection.session).turn.request = query
        _fire(sessions, injection, "task", [query])


def prohibition_to_ask(sessions: OpenSessions, session: Session, command: str) -> Hit | None:
    """Return a prohibition of the command to ask the person about, unless they were asked."""
    if sessions.skips_recall(session):
        return None
    # A subagent's question goes to the same person.
    owner = sessions.top_level(session)
    state = sessions.state(owner)
    found = Reader(sessions.workspace(session)).prohibitions_of(command)
    if not (hits := [hit for hit in found if hit.id not in state.persisted.asked]):
        return None
    state.last_asked = [hit.id for hit in hits]
    state.persisted.asked += state.last_asked
    sessions.save(owner, can_defer=True)
    return hits[0]


def for_actions(
    sessions: OpenSessions, injection: Injection, actions: Sequence[AgentAction]
) -> None:
    """Fire each trigger that the actions name, once, with all of its subjects."""
    for trigger in dict.fromkeys(action.trigger for action in actions):
        _fire(sessions, injection, trigger, [x.subject for x in actions if x.trigger == trigger])


def warn_if_over_budget(sessions: OpenSessions, injection: Injection) -> None:
    """Add the over-budget warning as a notice of its own, since an offer carries only hits."""
    shown = injection.persisted.shown
    with sessions.workspace(injection.session).read_unchecked() as txn:
        if not txn.settings.recalls:
            return
        _, warning = pin_and_rule_hits(txn.tables, txn.view, txn.settings, shown)
    if warning and shown.get(OVER_BUDGET) != warning:
        injection.add(Notice("Memory: over budget", warning))
        shown[OVER_BUDGET] = warning


def _fire(
    sessions: OpenSessions, injection: Injection, trigger: str, subjects: Sequence[str] = ()
) -> None:
    """Run a trigger, and add a notice unless it has nothing to show."""
    workspace = sessions.workspace(injection.session)
    context = Reader(workspace).context_at(
        trigger,
        subjects,
        request=sessions.state(injection.session).turn.request,
        shown=injection.persisted.shown,
        budget=_budget(workspace, injection),
    )
    if context.status != "off":
        injection.fired.append((trigger, context))
    if context.hits or context.warning:
        heading = TRIGGERS[trigger].heading(context, subjects)
        injection.add_recall(recall_notice(heading, context), context, trigger)


def _add_start_context(sessions: OpenSessions, injection: Injection) -> None:
    """Add the start context: once, and again after each compaction."""
    if not injection.persisted.briefed:
        injection.persisted.briefed = True
        _fire(sessions, injection, "start")


def _budget(workspace: Workspace, injection: Injection) -> Budget:
    return injection.budget(workspace.settings().session_tokens)


def _take_greeting(sessions: OpenSessions, injection: Injection) -> str:
    """Return, once a session, its warnings: no library, a nearly empty one, or no model."""
    if injection.persisted.greeted:
        return ""
    from afterword.api.status import model_status

    injection.persisted.greeted = True
    with sessions.workspace(injection.session).read_unchecked() as txn:
        size = txn.tables.memories.count_recallable(txn.view)
        has_history = txn.tables.messages.exist(txn.view)
    lines = []
    if not sessions.runtime.database.exists():
        lines.append("There is no library yet. The first save, or `afterword setup`, creates it.")
    elif size < NEARLY_EMPTY and not has_history:
        lines.append(f"The library is nearly empty here ({counted(size, 'memory', 'memories')}).")
    model = model_status(sessions.runtime)
    if model.installable:
        lines.append(f"The model is missing, so recall is by keyword only. {model.remedy}")
    return "\n".join(lines)
