"""Fuzz target: the guard always allows or denies. The text is only parsed, and never run."""

import json
import shlex
from pathlib import Path

from afterword.agent.guard.calls import denial_message
from fuzz import seeding


def seeds() -> list[bytes]:
    return seeding.lines("guard")


def check(data: bytes, folder: Path) -> None:
    text = data.decode(errors="surrogateescape")
    protected = [folder / "library"]

    def judge(name: str, arguments: object) -> str | None:
        denial = denial_message(name, arguments, folder, protected)
        assert denial is None or denial.startswith("Afterword blocked ")
        return denial

    for shell in ("bash", "pwsh"):
        direct = judge(shell, {"command": text})
        # A tool that runs other tools hides nothing.
        wrapped = {"tool": shell, "arguments": json.dumps({"command": text})}
        assert judge("batch", {"calls": [wrapped]}) == direct
        # A line that has run already is not excused by what follows it.
        assert judge(shell, {"command": f"afterword purge 1\necho\n{text}"})
    assert judge("bash", {"command": f"echo {shlex.quote(text)}; afterword purge 1"})
    judge("batch", {"tool": "bash", "arguments": text})
    # Half of a pair, which JSON can carry and no file name can.
    judge("grep", {"path": "./" + text.replace("\udcff", "\ud800")})
    if ".." not in text and "\0" not in text:
        assert judge("read", {"file_path": f"library/{text}"})
