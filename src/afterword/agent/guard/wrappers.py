"""Wrapper programs, such as sudo and env, which run the command that follows their options."""

from collections.abc import Sequence
from dataclasses import dataclass

from afterword.agent.guard.shell_words import Word


@dataclass(frozen=True)
class Wrapper:
    """The argument syntax of one wrapper program."""

    value_options: str = ""
    """The options that take the next word as their value."""
    operands: int = 0
    """The number of its own positional arguments before the command."""
    subcommands: tuple[str, ...] = ()
    """If set, it runs a command only after one of these subcommands."""

    def wrapped(self, arguments: Sequence[Word]) -> Sequence[Word]:
        """Return the command that the wrapper would run, which is empty if there is none."""
        rest = self._skip_options(arguments)
        if self.subcommands:
            if rest and rest[0].text == "tool":
                rest = rest[1:]
            if not rest or rest[0].text not in self.subcommands:
                return ()
            rest = self._skip_options(rest[1:])
        return self._skip_options(rest[self.operands :])

    def _skip_options(self, words: Sequence[Word]) -> Sequence[Word]:
        value_options, index = self.value_options.split(), 0
        while index < len(words):
            text = words[index].text
            if text.startswith("-"):
                ends_cluster = text[1:].isalpha() and f"-{text[-1]}" in value_options
                index += 2 if text in value_options or ends_cluster else 1
            elif "=" in text and text.partition("=")[0].isidentifier() and "==" not in text:
                index += 1
            else:
                break
        return words[index:]


_UV = (
    "--from --with -w --with-editable --with-requirements --python -p --project --directory "
    "--package --extra --group --only-group --no-group --env-file --index --index-url -i "
    "--default-index --extra-index-url --find-links -f --constraints -c --cache-dir --config-file "
    "--color --exclude-newer --refresh-package --reinstall-package --prerelease --resolution"
)
_CONDA = Wrapper("-n --name -p --prefix --cwd", subcommands=("run",))

WRAPPERS = {
    **dict.fromkeys(
        ("builtin", "busybox", "command", "coproc", "nohup", "setsid", "unbuffer", "call", "."),
        Wrapper(),
    ),
    **dict.fromkeys(
        ("poetry", "pdm", "pipenv", "hatch", "rye", "pixi"), Wrapper(subcommands=("run",))
    ),
    **dict.fromkeys(("conda", "mamba", "micromamba"), _CONDA),
    "env": Wrapper("-u --unset -C --chdir -a --argv0"),
    "sudo": Wrapper("-u --user -g --group -C -D --chdir -h --host -p --prompt -R -r -t -T -U"),
    "doas": Wrapper("-u -C"),
    "exec": Wrapper("-a"),
    "time": Wrapper("-f --format -o --output"),
    "nice": Wrapper("-n --adjustment"),
    "ionice": Wrapper("-c --class -n --classdata"),
    "stdbuf": Wrapper("-i -o -e"),
    "caffeinate": Wrapper("-t -w"),
    "strace": Wrapper("-e -o -p -s"),
    "timeout": Wrapper("-k --kill-after -s --signal", operands=1),
    "taskset": Wrapper(operands=1),
    "flock": Wrapper("-w --timeout -E", operands=1),
    "watch": Wrapper("-n --interval"),
    "xargs": Wrapper("-a --arg-file -d --delimiter -E -I -L -n --max-args -P --max-procs -s"),
    "parallel": Wrapper("-j --jobs -n -I -a"),
    "uvx": Wrapper(_UV),
    "uv": Wrapper(_UV, subcommands=("run",)),
    "pipx": Wrapper("--spec --python --index-url -i --pip-args", subcommands=("run",)),
}
