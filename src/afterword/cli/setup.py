"""The `setup` and `model install` commands."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from afterword.api.library import Library
from afterword.cli.common import AsJson, Yes, open_library
from afterword.cli.hosts import AllowTools
from afterword.cli.keys import RECOVERY_CODE_ADVICE
from afterword.cli.output import print_json, progress_bars, say, warn
from afterword.errors import HostError, Refused

if TYPE_CHECKING:
    from afterword.cli.setup_plan import Plan
    from afterword.cli.setup_questions import Question, Step

commands = typer.Typer()
model_commands = typer.Typer(help="The model for recall by meaning.", no_args_is_help=True)

_TURN_ON = (
    "Turn memory on in a project with `afterword config set mode on --project`. "
    "After the first one, restart the host."
)


@commands.command()
def setup(
    yes: Yes = False,
    cautious: Annotated[
        bool,
        typer.Option(
            "--cautious", help="Recall only what you have reviewed, and turn memory on by project."
        ),
    ] = False,
    allow_tools: AllowTools = False,
    harvest: Annotated[
        bool, typer.Option("--harvest", help="Read past sessions, which --yes alone does not.")
    ] = False,
    bring: Annotated[
        bool,
        typer.Option("--import", help="Import other tools' memory, which --yes alone does not."),
    ] = False,
    docs: Annotated[
        bool,
        typer.Option("--docs", help="Use this repository's docs, which --yes alone does not."),
    ] = False,
    distill: Annotated[
        bool,
        typer.Option("--distill", help="Have your model take notes, which --yes alone does not."),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Connect your coding agents, and learn from your past sessions."""
    # These are slow to import.
    from afterword.cli import setup_summary
    from afterword.cli.setup_plan import Flags, Plan

    echo = warn if as_json else say
    with open_library() as library:
        is_new, path = not library.setup.has_library(), str(library.locations.library)
        if not (yes or sys.stdin.isatty()):
            raise Refused("This command asks first, and there is no terminal. Add --yes.")
        if is_new:
            echo(f"Afterword keeps its memory in one encrypted file on this machine:\n  {path}")
        else:
            echo(f"The library is at {path}. `afterword key export` shows its recovery code.")
        flags = Flags(yes, cautious, allow_tools, harvest, bring, docs, distill, as_json)
        plan = Plan(library, flags, echo)
        result = plan.result
        result |= {"library": path, "created": is_new, "cautious": cautious}
        # Nothing changes until every question is answered, so Ctrl-C leaves no trace.
        chosen, left = _choose(plan.questions(), can_ask=not yes)
        echo("")
        library.setup.create_library()
        if cautious:
            library.setup.use_cautious_settings()
        for step in chosen:
            step.run()
        plan.finish()
        _report_the_rest(library, plan, left, echo, was_asked=not yes)
        if is_new:
            result["code"] = library.recovery_code()
        if is_new and not as_json:
            say(f"\nYour recovery code is\n\n  {result['code']}\n", RECOVERY_CODE_ADVICE)
        if cautious:
            echo(f"\n{_TURN_ON}")
        elif not as_json:
            setup_summary.show(library, [each["host"] for each in result["hosts"]])
    if as_json:
        print_json(result)
    if plan.errors:
        raise HostError("\n".join(plan.errors))


def _choose(questions: "list[Question]", *, can_ask: bool) -> "tuple[list[Step], list[Step]]":
    """Return the steps to run, and the others."""
    from afterword.cli.setup_questions import ask_which

    chosen: list[Step] = []
    asked = []
    for question in questions:
        chosen += (step for step in question.steps if step.is_chosen)
        steps = [step for step in question.steps if not step.is_chosen]
        if can_ask and question.is_asked and steps:
            asked.append(question._replace(steps=steps))
    for number, question in enumerate(asked, 1):
        chosen += ask_which(question, number, len(asked))
    steps = [step for question in questions for step in question.steps]
    return [x for x in steps if x in chosen], [x for x in steps if x not in chosen]


def _report_the_rest(
    library: Library,
    plan: "Plan",
    left: "list[Step]",
    echo: Callable[[str], None],
    *,
    was_asked: bool,
) -> None:
    """Say what was left undone, and what only the person can do."""
    from afterword.cli import migrate

    result, titles = plan.result, {each.title for each in plan.plugins}
    result["model"], result["distill"] = library.model.status(), library.settings.overall().distill
    if result["model"].state != "ok":
        echo(result["model"].detail)
    if hint := library.settings.remote_hint():
        echo(hint)
    result["exports"] = library.setup.find_exports(titles, result["imports"])
    migrate.print_export_hints(result["exports"], echo)
    result["legacy"] = migrate.report_tencentdb_sources(library, echo)
    result["predecessors"] = migrate.print_disable_advice(plan.plugins, echo)
    if left:
        echo("Left for later:")
    for step in left:
        if was_asked and step.on_refusal:
            step.on_refusal()
        echo(f"  {step.later}" if was_asked else f"  {step.label}\n    {step.later}")


@model_commands.command("install")
def install_model(
    folder: Annotated[
        Path | None, typer.Argument(help="A local copy of the model, instead of a download.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Install the model, and embed what is already in the library."""
    with open_library() as library, progress_bars() as progress:
        installed = library.model.install(folder, progress=progress)
    if as_json:
        print_json({"name": installed.name, "id": installed.id, "folder": str(installed.folder)})
    else:
        say(f"{installed.name} is installed. Recall is by keyword and by meaning.")
