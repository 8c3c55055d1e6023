"""Finds and checks each run of `afterword` in shell text, through wrappers and nested shells."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from afterword.agent.guard import allowlist
from afterword.agent.guard.shell_words import Assignment, ShellCommand, Unreadable, Word, join_words
from afterword.agent.guard.wrappers import WRAPPERS
from afterword.locations import APP_NAME

ShellLanguage = Literal["bash", "pwsh"]

MAX_CHARACTERS = 128 * 1024
"""The limit for one tool call, counting the text of its nested shells."""
MAX_DEPTH = 16
QUOTING = "\\'\"`\r\n"
"""Characters that can appear inside a shell word without changing it."""

SHELLS = ("sh", "bash", "zsh", "dash", "ksh", "ash", "fish", "su", "runuser", "script")
_HOOK_MODULE = f"{APP_NAME}.hosts.hooks"
_EXTRA_ARGUMENTS = Word("$@", computed=True)
# Matches the program as a path, a requirement for uvx, or the end of `$(which ...)`.
_PROGRAM_PATTERN = rf"(?:^|[/\\\s-]){APP_NAME}(?:\.exe|\.cmd|[/\\]__main__\.py|[@\[=<>][^/\\]*)?"


def denial_reason(text: str, dialect: ShellLanguage) -> str | None:
    """Return why the text may not run, or None. The reason completes "Afterword blocked ..."."""
    if not _mentions_afterword(text):
        return None
    try:
        return next(filter(None, _Scanner().scan(text, dialect, 0)), None)
    except Unreadable as cause:
        return (
            f"a command that mentions afterword, because {cause}. Split it into simpler commands, "
            "or use the tools memory_recall and memory_remember."
        )


def parse(text: str, dialect: ShellLanguage) -> Iterator[ShellCommand | Assignment]:
    """Yield every command and assignment. Raises Unreadable."""
    if dialect == "bash":
        from afterword.agent.guard.bash_parser import parse_commands
    else:
        from afterword.agent.guard.powershell_parser import parse_commands
    yield from parse_commands(text)


class _Scanner:
    """Walks shell text and yields, for each run of `afterword`, a denial reason or None."""

    def __init__(self) -> None:
        self._characters = 0
        self._variables: dict[str, str] = {}

    def scan(self, text: str, dialect: ShellLanguage, depth: int) -> Iterator[str | None]:
        if not self._variables and not _mentions_afterword(text):
            return
        self._count_characters(text)
        for item in parse(text, dialect):
            if not isinstance(item, Assignment):
                yield from self._command(item, dialect, depth)
            elif _mentions_afterword(item.value):
                self._variables[item.name] = item.value

    def _count_characters(self, text: str) -> None:
        self._characters += len(text)
        if self._characters > MAX_CHARACTERS:
            raise Unreadable("it is too long to check")

    def _command(
        self, command: ShellCommand, dialect: ShellLanguage, depth: int
    ) -> Iterator[str | None]:
        if not command.words:
            return
        if depth > MAX_DEPTH:
            raise Unreadable("it is nested too deeply")
        first, *arguments = command.words
        program, texts = program_of(first), [word.text for word in arguments]
        variable = re.fullmatch(r"\$\{?(\w+)\}?", first.text) if first.computed else None

        def run(words: Sequence[Word]) -> Iterator[str | None]:
            return self._command(ShellCommand(tuple(words), command.stdin), dialect, depth + 1)

        def script(text: str, language: ShellLanguage = dialect) -> Iterator[str | None]:
            return self.scan(text, language, depth + 1)

        if _is_afterword(first):
            yield allowlist.denial_reason(arguments)
        elif variable and (value := self._variables.get(variable[1])):
            self._count_characters(value)
            parts = [value] if _is_afterword(Word(value, "$" in value)) else value.split()
            yield from run([*(Word(part, "$" in part) for part in parts), *arguments])
        elif re.fullmatch(r"(?:python|pypy)[\d.]*w?|py", program) or (
            first.computed and "-m" in texts
        ):
            yield from run(_python_command(arguments))
        elif re.fullmatch(rf"{APP_NAME}(?:\.(?!py$|sh$)\w+)+", first.text) and depth:
            yield f"a run of one of its own modules. {allowlist.ASK_THE_PERSON}"
        elif program in SHELLS:
            yield from script(script_argument(texts) or command.stdin, "bash")
        elif program in ("pwsh", "powershell", "cmd"):
            flag = r"(?i)-c(?:om\w*)?|-cwa|/[ck]"
            index = next((n + 1 for n, text in enumerate(texts) if re.fullmatch(flag, text)), 0)
            yield from script(f"{join_words(arguments[index:])}\n{command.stdin}", "pwsh")
        elif program in ("eval", "iex", "invoke-expression", "trap"):
            operands = [word for word in arguments if word.text.lower() not in ("-command", "--")]
            yield from script(
                join_words(operands[:1] if program == "trap" else operands) or command.stdin
            )
        elif program in ("start-process", "start", "saps"):
            yield from run(_start_process_command(arguments))
        elif program == "find":
            for words in _find_exec_commands(arguments):
                yield from run(words)
        elif program == "command" and texts[:1] in (["-v"], ["-V"]):
            return
        elif program in WRAPPERS:
            wrapped = WRAPPERS[program].wrapped(arguments)
            if program == "watch" or {"-S", "--split-string", "-c"} & {*texts[: -len(wrapped)]}:
                yield from script(join_words(wrapped))
            appends = program in ("xargs", "parallel")
            yield from run([*wrapped, _EXTRA_ARGUMENTS] if appends else wrapped)


def _mentions_afterword(text: str) -> bool:
    return APP_NAME in text.translate(dict.fromkeys(map(ord, QUOTING))).lower()


def program_of(word: Word) -> str:
    return re.split(r"[/\\]", word.text)[-1].lower().removesuffix(".exe")


def _is_afterword(word: Word) -> bool:
    if word.computed:
        return bool(
            re.search(rf"""(?i){_PROGRAM_PATTERN}[\s"')`}}]*(?:\.source)?$""", word.text[-512:])
        )
    name = re.split(r"[/\\](?!__main__)", word.text)[-1]
    return bool(re.fullmatch(f"(?i){_PROGRAM_PATTERN}", name))


def _python_command(arguments: Sequence[Word]) -> Sequence[Word]:
    """Return the module or script that Python would run, with its arguments."""
    index = 0
    while index < len(arguments) and (text := arguments[index].text).startswith("-"):
        if module := re.fullmatch(r"-[A-Za-z]*?m(.*)", text) if text[1:2] not in "WX" else None:
            return [*([Word(module[1])] if module[1] else []), *arguments[index + 1 :]]
        if re.fullmatch(r"-[A-Za-z]*c|-", text):
            # The one script that is known: the command that the installers give to the hosts.
            is_hook = any(f"{_HOOK_MODULE}.__main__" in each.text for each in arguments)
            return [Word(_HOOK_MODULE)] if is_hook else ()
        index += 2 if text in ("-W", "-X") else 1
    return arguments[index:]


def script_argument(texts: list[str]) -> str:
    """Return the argument of a shell's -c option, which may be clustered with others."""
    for index, text in enumerate(texts):
        if text == "--command" or (re.fullmatch(r"-[A-Za-z]+", text) and "c" in text):
            return next((each for each in texts[index + 1 :] if not each.startswith("-")), "")
    return ""


def _start_process_command(arguments: Sequence[Word]) -> list[Word]:
    """Return the command that Start-Process runs. Its arguments are one string or a comma list."""
    flags = ("-filepath", "-argumentlist", "-args", "-wait", "-nonewwindow", "-passthru", "/b")
    operands = [word for word in arguments if word.text.lower() not in flags]
    parts = (
        Word(x, word.computed) for word in operands[1:] for x in re.findall(r"[^,\s]+", word.text)
    )
    return [*operands[:1], *parts]


def _find_exec_commands(arguments: Sequence[Word]) -> Iterator[list[Word]]:
    words: list[Word] | None = None
    for word in arguments:
        if words is None:
            words = [] if word.text in ("-exec", "-execdir", "-ok", "-okdir") else None
        elif word.text in (";", "+"):
            yield words
            words = None
        else:
            words.append(word)
