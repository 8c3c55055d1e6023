"""The `setup` and `model install` commands."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from afterword.cli.common import AsJson, Yes, ask, open_library
from afterword.cli.distill import offer_notes
from afterword.cli.history import choose_hosts_to_harvest, run_harvest
from afterword.cli.hosts import connect
from afterword.cli.keys import RECOVERY_CODE_ADVICE
from afterword.cli.output import print_json, progress_bars, say, warn
from afterword.cli.portable import offer_repositories
from afterword.cli.sources import bind
from afterword.errors import HostError, ModelError

commands = typer.Typer()
model_commands = typer.Typer(help="The model for recall by meaning.", no_args_is_help=True)

_CAUTIOUS = (
    "Use the cautious set-up? Agents' notes then wait for your review, and memory is off in every "
    "project until you turn it on"
)
_TURN_ON = (
    "Turn memory on in a project with `afterword config set mode on --project`. "
    "After the first one, restart the host."
)


@commands.command()
def setup(
    yes: Yes = False,
    cautious: Annotated[
        bool,
        typer.Option("--cautious", help="Review agents' notes, and turn memory on by project."),
    ] = False,
    harvest: Annotated[
        bool,
        typer.Option("--harvest", help="Read the hosts' old logs, which --yes alone does not."),
    ] = False,
    bring: Annotated[
        bool,
        typer.Option("--import", help="Import other tools' memory, which --yes alone does not."),
    ] = False,
    distill: Annotated[
        bool,
        typer.Option("--distill", help="Have your model take notes, which --yes alone does not."),
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Create the library, install the model, connect the hosts and offer other tools' memory."""
    from afterword.cli import migrate
    from afterword.hosts.installers.lookup import INSTALLERS

    echo = warn if as_json else say
    with open_library() as library:
        steps = library.setup
        is_new = not steps.has_library()
        result: dict[str, Any] = {"library": str(library.locations.library), "created": is_new}
        if is_new:
            if not ask(
                f"Create an encrypted library at {result['library']}?", yes=yes, default=True
            ):
                raise typer.Abort
            steps.create_library()
            result["code"] = library.recovery_code()
            if not as_json:
                say(
                    f"Created the library. Its recovery code is\n\n  {result['code']}\n",
                    RECOVERY_CODE_ADVICE,
                )
        else:
            echo(f"The library is at {result['library']}. `afterword key export` shows its code.")

        result["cautious"] = cautious or (
            is_new and not yes and ask(_CAUTIOUS, yes=False, default=False)
        )
        if result["cautious"]:
            steps.use_cautious_settings()
            echo(_TURN_ON)

        question = "Download the model for recall by meaning (about 220 MB)?"
        if library.model.status().installable and ask(question, yes=yes, default=True):
            try:
                with progress_bars() as progress:
                    library.model.install(progress=progress)
            except ModelError as error:
                warn(str(error))
        result["model"] = library.model.status()
        echo(result["model"].detail)

        result["hosts"], errors = [], []
        for name, host in INSTALLERS.items():
            title = host.spec.title
            if not host.is_present():
                echo(f"{title} was not found. Connect it later with: afterword install {name}")
            elif ask(f"Connect {title}?", yes=yes, default=True):
                try:
                    result["hosts"].append(connect(library, host, quiet=as_json))
                except HostError as error:
                    errors.append(str(error))

        is_interactive = not yes and sys.stdin.isatty()
        result["distill"] = offer_notes(library, echo, yes=distill, can_ask=is_interactive)

        wiki = steps.find_wiki()
        if wiki and ask(f"Search the wiki {wiki} in all projects?", yes=yes, default=True):
            result["wiki"] = bind(library, wiki, personal=True, quiet=as_json)

        result["portable"] = offer_repositories(
            library, echo, can_ask=is_interactive, quiet=as_json
        )

        if hint := library.settings.remote_hint():
            echo(hint)

        # Imports and old session logs may contain years of unrelated work, so a script must pass
        # their flags. Import first, since another tool may have had a project's capture off.
        plugins = migrate.find_plugins()
        result["imports"] = steps.find_imports([x for each in plugins for x in each.folders])
        if (bring or is_interactive) and not result["cautious"]:
            migrate.offer_imports(library, result["imports"], echo, yes=bring, quiet=as_json)
        else:
            migrate.print_import_hints(result["imports"], echo)
        result["exports"] = steps.find_exports({each.title for each in plugins}, result["imports"])
        if is_interactive and not result["cautious"]:
            result["imports"] += migrate.ask_for_files(
                library, result["exports"], echo, quiet=as_json
            )
        else:
            migrate.print_export_hints(result["exports"], echo)
        result["legacy"] = migrate.report_tencentdb_sources(library, echo)

        if (harvest or not yes) and not result["cautious"]:
            library.history.allow(hosts := choose_hosts_to_harvest(library, yes=harvest))
            result["harvest"] = run_harvest(library, quiet=as_json) if hosts else None
        result["predecessors"] = migrate.print_disable_advice(plugins, echo)
    if as_json:
        print_json(result)
    if errors:
        raise HostError("\n".join(errors))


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
