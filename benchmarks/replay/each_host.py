"""Replays the same stories through each host, and times the hooks that are commands.

A story's past is in Claude Code's logs whatever the host, so only its probing sessions differ.
"""

import os
import pickle
import subprocess
import sys
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import psutil

from benchmarks import sandbox, timing
from benchmarks.replay import stories
from benchmarks.replay.command_hosts import COMMAND_HOSTS, Samples
from benchmarks.replay.host import CLAUDE_CODE
from benchmarks.replay.scoring import SessionScore, summary
from benchmarks.replay.story import Story
from benchmarks.sandbox import Record

HOSTS = (CLAUDE_CODE, *COMMAND_HOSTS)

_TIMED = "--timed"
# A hook tells from these, in its host's command line, that an editor runs the host for a person.
_EDITOR_ARGUMENTS = ("--acp", "acp")


def scores(chosen: Sequence[Story]) -> Record:
    """Each host's figures on these stories."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        runs = {host: pool.map(partial(_in_host_process, host), chosen) for host in HOSTS}
        return {host: summary([x for run, _ in each for x in run]) for host, each in runs.items()}


def times(story: Story) -> Record:
    """The median ms of each host's commands and of Python's starts, one host at a time."""
    timing.compile_package()
    figures = {}
    for host in COMMAND_HOSTS:
        _, samples = _in_host_process(host, story, _TIMED)
        figures[host] = {name: timing.milliseconds(each, 50) for name, each in samples.items()}
        figures[host]["load"] = psutil.getloadavg()[0]
    return figures


def _in_host_process(host: str, story: Story, *flags: str) -> tuple[list[SessionScore], Samples]:
    """Replay in a process that stands for the host, as the parent of its server and hooks."""
    command = [sys.executable, "-m", __name__, host, story.folder, *flags, *_EDITOR_ARGUMENTS]
    return pickle.loads(subprocess.check_output(command, cwd=sandbox.ROOT))


def _main(host: str, folder: str, *flags: str) -> None:
    samples: Samples = defaultdict(list)
    player = stories.ClaudeCode
    if host in COMMAND_HOSTS:
        player = partial(COMMAND_HOSTS[host], samples=samples if _TIMED in flags else None)
    played = stories.replay(Story.read(Path(folder)), host=host, player=player)
    pickle.dump((played, samples), sys.stdout.buffer)


if __name__ == "__main__":
    _main(*sys.argv[1:])
