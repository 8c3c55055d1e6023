"""Follows shell text through wrappers and inner shells to each run of `afterword`."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from afterword.agent.guard import allowlist
from afterword.agent.guard.tokens import Assignment, Command, Unreadable, Word, joined
from afterword.agent.guard.wrappers import WRAPPERS
from afterword.locations import APP_NAME

Dialect = Literal["bash", "pwsh"]

MAX_CHARACTERS = 128 * 1024
"""Of one call, with the text of its inner shells."""
MAX_DEPTH = 16
QUOTING = "\\'\"`\r\n"
"""What can stand inside a word without changing it."""

_SHELLS = ("sh", "bash", "zsh", "dash", "ksh", "ash", "fish", "su", "runuser", "script")
_MORE = Word("$@", computed=True)
# As a path, a requirement for uvx, or the end of `$(which ...)`.
_OURS = rf"(?:^|[/\\\s-]){APP_NAME}(?:\.exe|\.cmd|[/\\]__main__\.py|[@\[=<>][^/\\]*)?"


def objection(text: str, dialect: Dialect) -> str | None:
    """Completes "Afterword blocked ...", or None if the text may run."""
    if not _mentions_us(text):
        return None
    try:
        return next(filter(None, _Search().text(text, dialect, 0)), None)
    except Unreadable as cause:
        return (
            f"a command that mentions afterword, because {cause}. Split it into simpler commands, "
            "or use the tools memory_recall and memory_remember."
        )


class _Search:
    """Yields the verdict on each run of `afterword` that it finds."""

    def __init__(self) -> None:
        self._characters = 0
        self._variables: dict[str, str] = {}

    def text(self, text: str, dialect: Dialect, depth: int) -> Iterator[str | None]:
        if not self._variables and not _mentions_us(text):
            return
        self._count(text)
        if dialect == "bash":
            from afterword.agent.guard.bash import read
        else:
            from afterword.agent.guard.powershell import read
        for found in read(text):
            if not isinstance(found, Assignment):
                yield from self._command(found, dialect, depth)
            elif _mentions_us(found.value):
                self._variables[found.name] = found.value

    def _count(self, text: str) -> None:
        self._characters += len(text)
        if self._characters > MAX_CHARACTERS:
            raise Unreadable("it is too long to check")

    def _command(self, command: Command, dialect: Dialect, depth: int) -> Iterator[str | None]:
        if not command.words:
            return
        if depth > MAX_DEPTH:
            raise Unreadable("it is nested too deeply")
        first, *arguments = command.words
        program, texts = _program(first), [word.text for word in arguments]
        variable = re.fullmatch(r"\$\{?(\w+)\}?", first.text) if first.computed else None

        def run(words: Sequence[Word]) -> Iterator[str | None]:
            return self._command(Command(tuple(words), command.stdin), dialect, depth + 1)

        def script(text: str, language: Dialect = dialect) -> Iterator[str | None]:
            return self.text(text, language, depth + 1)

        if _is_ours(first):
            yield allowlist.objection(arguments)
        elif variable and (value := self._variables.get(variable[1])):
            self._count(value)
            parts = [value] if _is_ours(Word(value, "$" in value)) else value.split()
            yield from run([*(Word(part, "$" in part) for part in parts), *arguments])
        elif re.fullmatch(r"(?:python|pypy)[\d.]*w?|py", program) or (
            first.computed and "-m" in texts
        ):
            yield from run(_run_by_python(arguments))
        elif re.fullmatch(rf"{APP_NAME}(?:\.(?!py$|sh$)\w+)+", first.text) and depth:
            yield f"a run of one of its own modules. {allowlist.ASK_THE_PERSON}"
        elif program in _SHELLS:
            yield from script(_given_script(texts) or command.stdin, "bash")
        elif program in ("pwsh", "powershell", "cmd"):
            flag = r"(?i)-c(?:om\w*)?|-cwa|/[ck]"
            at = next((n + 1 for n, text in enumerate(texts) if re.fullmatch(flag, text)), 0)
            yield from script(f"{joined(arguments[at:])}\n{command.stdin}", "pwsh")
        elif program in ("eval", "iex", "invoke-expression", "trap"):
            given = [word for word in arguments if word.text.lower() not in ("-command", "--")]
            yield from script(joined(given[:1] if program == "trap" else given) or command.stdin)
        elif program in ("start-process", "start", "saps"):
            yield from run(_started(arguments))
        elif program == "find":
            for words in _run_by_find(arguments):
                yield from run(words)
        elif program == "command" and texts[:1] in (["-v"], ["-V"]):
            return
        elif program in WRAPPERS:
            wrapped = WRAPPERS[program].wrapped(arguments)
            if program == "watch" or {"-S", "--split-string", "-c"} & {*texts[: -len(wrapped)]}:
                yield from script(joined(wrapped))
            appends = program in ("xargs", "parallel")
            yield from run([*wrapped, _MORE] if appends else wrapped)


def _mentions_us(text: str) -> bool:
    return APP_NAME in text.translate(dict.fromkeys(map(ord, QUOTING))).lower()


def _program(word: Word) -> str:
    return re.split(r"[/\\]", word.text)[-1].lower().removesuffix(".exe")


def _is_ours(word: Word) -> bool:
    if word.computed:
        return bool(re.search(rf"""(?i){_OURS}[\s"')`}}]*(?:\.source)?$""", word.text[-512:]))
    name = re.split(r"[/\\](?!__main__)", word.text)[-1]
    return bool(re.fullmatch(f"(?i){_OURS}", name))


def _run_by_python(arguments: Sequence[Word]) -> Sequence[Word]:
    """The module or script, with its arguments."""
    at = 0
    while at < len(arguments) and (text := arguments[at].text).startswith("-"):
        if module := re.fullmatch(r"-[A-Za-z]*?m(.*)", text) if text[1:2] not in "WX" else None:
            return [*([Word(module[1])] if module[1] else []), *arguments[at + 1 :]]
        if re.fullmatch(r"-[A-Za-z]*c|-", text):
            return ()
        at += 2 if text in ("-W", "-X") else 1
    return arguments[at:]


def _given_script(texts: list[str]) -> str:
    """What follows a shell's -c, which may be one of several letters."""
    for at, text in enumerate(texts):
        if text == "--command" or (re.fullmatch(r"-[A-Za-z]+", text) and "c" in text):
            return next((each for each in texts[at + 1 :] if not each.startswith("-")), "")
    return ""


def _started(arguments: Sequence[Word]) -> list[Word]:
    """Start-Process takes the arguments as one string or as a list with commas."""
    own = ("-filepath", "-argumentlist", "-args", "-wait", "-nonewwindow", "-passthru", "/b")
    given = [word for word in arguments if word.text.lower() not in own]
    parts = (
        Word(x, word.computed) for word in given[1:] for x in re.findall(r"[^,\s]+", word.text)
    )
    return [*given[:1], *parts]


def _run_by_find(arguments: Sequence[Word]) -> Iterator[list[Word]]:
    words: list[Word] | None = None
    for word in arguments:
        if words is None:
            words = [] if word.text in ("-exec", "-execdir", "-ok", "-okdir") else None
        elif word.text in (";", "+"):
            yield words
            words = None
        else:
            words.append(word)
