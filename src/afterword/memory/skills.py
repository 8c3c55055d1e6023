"""Writes an approved skill where hosts look for skills."""

import json
import re
from itertools import count
from pathlib import Path

from afterword.errors import InvalidInput, Refused
from afterword.git.worktree import Worktree
from afterword.host_specs.registry import HOST_SPECS
from afterword.host_specs.spec import SHARED_FOLDER
from afterword.records import Memory
from afterword.text.stopwords import STOP_WORDS
from afterword.text.titles import truncate

_NAME_WORDS = 5
_DESCRIPTION_CHARACTERS = 300


def skill_name(memory: Memory) -> str:
    """Derive a skill's name, as a slug, from the memory's title."""
    words = [x for x in re.findall("[a-z][a-z0-9]+", memory.title.lower()) if x not in STOP_WORDS]
    return "-".join(words[:_NAME_WORDS])[:60].rstrip("-") or f"procedure-{memory.id[:8]}"


def write_skill(memory: Memory, worktree: Worktree | None) -> Path:
    """Write SKILL.md in the project, or for a personal one in the home folder. Never overwrites."""
    if memory.project and worktree is None:
        raise Refused("A skill is written into its project's folder. Approve it from there.")
    base = worktree.root if memory.project and worktree else Path.home()
    spec = HOST_SPECS.get(memory.provenance.host)
    skills = base / (spec.skills.write_folder if spec and spec.skills else SHARED_FOLDER) / "skills"
    description = json.dumps(truncate(memory.title, _DESCRIPTION_CHARACTERS), ensure_ascii=False)
    try:
        for number in count(1):
            name = f"{memory.skill}-{number}" if number > 1 else str(memory.skill)
            path = skills / name / "SKILL.md"
            content = (
                f"---\nname: {name}\ndescription: {description}\n---\n\n{memory.text}\n".encode()
            )
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("xb") as file:
                    file.write(content)
            if path.read_bytes() == content:
                break
    except OSError as error:
        raise InvalidInput(
            f"The skill cannot be written under {skills}: {error.strerror}. Nothing was approved."
        ) from error
    return path
