"""Replays chosen stories or real sessions with any installation, and labels injections blind."""

import argparse
import subprocess
import sys
from pathlib import Path

from benchmarks import report, sandbox
from benchmarks.replay import blind, sessions, stories
from benchmarks.replay.product import PEER_OPTION, THIS_INSTALLATION, Product, other_installation
from benchmarks.replay.story import Story
from benchmarks.sandbox import BenchmarkError


def _product(options: argparse.Namespace) -> Product:
    if options.peer:
        return Product(*options.peer)
    return other_installation(options.afterword) if options.afterword else THIS_INSTALLATION


def _stories(options: argparse.Namespace) -> None:
    chosen, crowd = ([*map(Story.read, each)] for each in (options.folders, options.crowd))
    if options.show and any(
        x.folder.parent.name == stories.OWN_HELD_OUT.name for x in chosen + crowd
    ):
        raise BenchmarkError("--show would print a held-out story. Leave one of the two out.")
    figures = stories.measure_group(
        chosen, crowd, _product(options), show=options.show, notes=options.notes
    )
    print((report.notes if options.notes else report.stories)({"these": figures}))


def _sessions(options: argparse.Namespace) -> None:
    figures = sessions.measure(
        options.repositories, options.out, _product(options), options.last, options.answers
    )
    print(report.sessions(figures))


def _blind(options: argparse.Namespace) -> None:
    sheet, key = blind.make_sheet(options.files, options.sample, options.event, options.seed)
    sandbox.write_records(options.out, sheet)
    sandbox.write_records(options.key, key)
    print(f'Label each of the {len(sheet)} lines of {options.out} as {{"id": 1, "useful": true}}.')


def _score(options: argparse.Namespace) -> None:
    labels, key = map(sandbox.read_records, (options.labels, options.key))
    print(report.usefulness(blind.useful_by_version(labels, key)))


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.replay", description=__doc__)
    commands = parser.add_subparsers(required=True)
    replaying = argparse.ArgumentParser(add_help=False)
    product = replaying.add_mutually_exclusive_group()
    product.add_argument("--afterword", type=Path, help="another installation's command")
    product.add_argument("--peer", **PEER_OPTION)

    command = commands.add_parser("stories", parents=[replaying], help="score what is delivered")
    command.set_defaults(run=_stories)
    command.add_argument("folders", nargs="+", type=Path)
    command.add_argument(
        "--crowd", nargs="*", type=Path, default=[], help="stories that become the earlier past"
    )
    command.add_argument("--notes", action="store_true", help="with the recorded notes")
    command.add_argument("--show", action="store_true", help="print each injection and each miss")

    command = commands.add_parser("sessions", parents=[replaying], help="replay real sessions")
    command.set_defaults(run=_sessions)
    command.add_argument("repositories", nargs="+", type=Path)
    command.add_argument("--out", type=Path, default=sessions.INJECTIONS, help="the injections")
    command.add_argument("--answers", type=Path, help="a model's recorded answers, for notes")
    command.add_argument("--last", type=int, help="only so many sessions of each repository")

    command = commands.add_parser("blind", help="mix injections into one sheet for labelling")
    command.set_defaults(run=_blind)
    command.add_argument("files", nargs="+", type=Path, help="each version's injections")
    command.add_argument("--sample", type=int, default=60, help="how many from each file")
    command.add_argument(
        "--event", default="UserPromptSubmit", help=f"a hook event, or {blind.ANY_TOOL_EVENT}"
    )
    command.add_argument("--seed", type=int, default=1)
    command.add_argument("--out", type=Path, required=True, help="the sheet")
    command.add_argument("--key", type=Path, required=True, help="which version made each line")

    command = commands.add_parser("score", help="the useful share of each version")
    command.set_defaults(run=_score)
    command.add_argument("labels", type=Path, help='lines like {"id": 1, "useful": true}')
    command.add_argument("key", type=Path)
    return parser.parse_args()


def main() -> None:
    options = _options()
    options.run(options)


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkError, OSError, subprocess.SubprocessError) as error:
        sys.exit(f"benchmarks: {error}")
