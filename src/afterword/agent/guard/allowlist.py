"""Allowlist of the `afterword` commands that an agent's shell may run. All others are denied."""

from collections.abc import Sequence
from dataclasses import dataclass

from afterword.agent.guard.shell_words import Word

_HELP = ("-h", "--help")


@dataclass(frozen=True)
class AllowedArguments:
    """The arguments allowed for a command that other options or a subcommand would make a write."""

    options: tuple[str, ...] = ()
    takes_operands: bool = False

    def allows(self, word: Word) -> bool:
        if word.computed:
            return False
        if word.text.startswith("-"):
            return word.text.partition("=")[0] in (*self.options, "--json", *_HELP)
        return self.takes_operands


GROUPS = (
    "config",
    "key",
    "model",
    "package",
    "portable",
    "project",
    "relay",
    "review",
    "source",
    "sync",
    "vault",
)

READ_ONLY_COMMANDS: dict[str, AllowedArguments | None] = {
    **dict.fromkeys(("recall", "context", "show", "list", "brief", "log", "tree")),
    **dict.fromkeys(("check-assets", "sessions", "gaps", "eval", "status", "rules")),
    **dict.fromkeys(("review list", "project list", "source list", "vault list")),
    # Without a subcommand, a group prints its help or the settings, except `review` and `sync`.
    **{group: AllowedArguments() for group in GROUPS if group not in ("review", "sync")},
    "": AllowedArguments(("--version",)),
    "doctor": AllowedArguments(),
    "graph": AllowedArguments(("--depth",), takes_operands=True),
    "portable check": AllowedArguments(("--base",), takes_operands=True),
    "inject": AllowedArguments(("--targets",)),
    "inject --check": AllowedArguments(("--targets", "--id", "--auto"), takes_operands=True),
}

# Options that show an agent more than its own project.
PERSON_ONLY_OPTIONS = {"recall": "--all-projects"}

EQUIVALENT_TOOLS = {
    "remember": "memory_remember",
    "update": "memory_update",
    "attach": "memory_update",
    "merge": "memory_update",
    "pin": "memory_update",
    "forget": "memory_forget",
}

# Denied like any unlisted command. Listing them shows that the denial is deliberate.
PERSON_ONLY_COMMANDS = frozenset(
    {
        *("restore", "undo", "revert", "purge", "unpin", "harvest", "evidence", "import", "export"),
        *("setup", "install", "uninstall", "mcp", "hook", "engine", "lock", "unlock", "notify"),
        *("audit", "backup", "portable publish", "portable settle", "ui", "distill"),
        *("review keep", "review both", "review accept"),
        *("review", "review approve", "review reject", "config set", "config unset"),
        *("project link", "project unlink", "project rename", "project export", "project delete"),
        *("project split", "project move"),
        *("source add", "source remove", "model install", "package agent-plugin", "package dsh"),
        "package claude-code",
        *("sync", "sync init", "sync stop", "review settle"),
        *("key export", "key import", "key rotate"),
        *("relay serve", "relay invite", "relay register", "relay login", "relay logout"),
        *("relay devices", "relay revoke"),
        *("vault set", "vault get", "vault remove", "vault run"),
    }
)

ASK_THE_PERSON = "If it is needed, ask the person to run it in their own terminal."


def denial_reason(arguments: Sequence[Word]) -> str | None:
    """Return why `afterword` may not run with these arguments, or None if it may.

    The reason completes "Afterword blocked ...". It never repeats an argument, which could be a
    secret.
    """
    texts = [word.text for word in arguments]
    known = {*READ_ONLY_COMMANDS, *EQUIVALENT_TOOLS, *PERSON_ONLY_COMMANDS}
    path = next(texts[:n] for n in (2, 1, 0) if " ".join(texts[:n]) in known)
    name, rest = " ".join(path), arguments[len(path) :]
    # Later in the line, `--help` could be an option's value, or belong to `vault run`'s program.
    if rest and rest[0].text in _HELP:
        return None
    if (option := PERSON_ONLY_OPTIONS.get(name)) and any(word.text == option for word in rest):
        return f"`afterword {name} {option}`: an agent reads only its own project. {ASK_THE_PERSON}"
    if name in READ_ONLY_COMMANDS:
        limits = READ_ONLY_COMMANDS[name]
        if limits is None or all(map(limits.allows, rest)):
            return None
        if next(word for word in rest if not limits.allows(word)).computed:
            return (
                "an `afterword` command that is computed when it runs. Spell it out, or use the "
                "tools memory_recall and memory_remember."
            )
        form = f"this form of `afterword {name}`" if name else "this `afterword` command"
        return f"{form}, which is not known to be read-only. {ASK_THE_PERSON}"
    remedy = (
        f"Use the tool {EQUIVALENT_TOOLS[name]}." if name in EQUIVALENT_TOOLS else ASK_THE_PERSON
    )
    return f"`afterword {name}`: an agent's shell may only read memory. {remedy}"
