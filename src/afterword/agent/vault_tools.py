"""The vault's tools, which `tools = "all"` adds."""

from afterword.agent.tool import Answer, Question, Tool, text
from afterword.library import Library


def _set(library: Library, ref: str, value: str) -> str:
    kept = library.vault.set(ref, value)
    message = f"Stored in the vault. In a memory, write only: {kept.pointer}"
    answer = Answer(message, status=kept.status)
    return answer.followed_by(kept.note) if kept.note else answer


def _get(person: Library, ref: str) -> str:
    return person.vault.get(ref)


def _ask(person: Library, ref: str) -> Question:
    entry = person.vault.entry(ref)
    return Question(
        f"Reveal the vault entry {entry.ref} to the agent?\nThe value then reaches the model's "
        "provider and the host's own log.",
        f"Reveal {entry.revision}",
        declined="The person did not agree through a prompt, so nothing is revealed. They can "
        "hand the value to a command with `afterword vault run`.",
    )


VAULT_TOOLS = (
    Tool(
        "memory_vault_set",
        "Keep a secret in the vault under a new name, so that a memory can point to it.",
        {"ref": text("A name, like staging/db"), "value": text()},
        ("ref", "value"),
        _set,
        writes=True,
    ),
    Tool(
        "memory_vault_get",
        "Ask the person, through the host's prompt, to reveal the secret behind vault:<ref>.",
        {"ref": text()},
        ("ref",),
        _get,
        question=_ask,
    ),
)
