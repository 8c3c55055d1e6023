"""The groups in which `--help` and the reference list the commands."""

from typing import Any

from typer.core import TyperGroup

# Each summary fits one line of an 80-column terminal.
GROUPS: dict[str, dict[str, str]] = {
    "Everyday commands": {
        "setup": "Start here: connect your agents and read past sessions.",
        "status": "See whether memory works here, and what it holds.",
        "recall": "Search memories and past sessions.",
        "list": "List the memories of this project.",
        "show": "Show one in full, and where it came from.",
        "remember": "Store a fact.",
        "review": "Keep, correct or remove what is unreviewed.",
        "update": "Correct a memory.",
        "forget": "Remove memories, or a whole session.",
        "undo": "Take back the latest change.",
        "ui": "Do all this in your browser.",
    },
    "Organize memories": {
        "pin": "Give a memory to your agent in every session.",
        "unpin": "Recall a memory only where it is needed.",
        "merge": "Replace several memories by one.",
        "attach": "File a memory under another, or under a topic.",
        "tree": "Show the memories under their topics.",
        "graph": "Show what a file, service or tag is connected with.",
        "log": "Show how a memory has changed.",
        "revert": "Go back to an earlier version of a memory.",
        "restore": "Bring back what was removed, replaced or has expired.",
        "purge": "Erase a memory, session, project or text for good.",
    },
    "Past sessions": {
        "harvest": "Read your agents' session logs.",
        "sessions": "List this project's sessions.",
        "brief": "Say where this project was left.",
        "distill": "Have your own model take notes from past sessions.",
        "gaps": "List what could not be read from sessions, and why.",
        "evidence": "Write out the raw session data, as it was delivered.",
    },
    "Check what is recalled": {
        "context": "Print what your agent would be given for a message.",
        "audit": "Show what your agent was given, and what that cost.",
        "eval": "Measure recall on your own labelled queries.",
        "check-assets": "Find scripts and skills that already exist.",
    },
    "Projects and sharing": {
        "project": "List, link, split, rename or delete projects.",
        "source": "Let recall search Markdown files or a legacy database.",
        "portable": "Share memories with your team as Markdown files.",
        "import": "Import memories and history from a file or another tool.",
        "export": "Write memories and history to a file.",
        "sync": "Exchange changes with your other devices, encrypted.",
        "relay": "Run a server for sync, or log in to one.",
        "notify": "Send a message to a Feishu or Lark chat.",
    },
    "Settings and safety": {
        "config": "Show or change settings.",
        "doctor": "Check everything, and say how to fix what is wrong.",
        "model": "Install the model for recall by meaning.",
        "backup": "Write the whole library as one encrypted file.",
        "key": "Print, enter or replace the recovery code.",
        "lock": "Lock the library with a passphrase.",
        "unlock": "Unlock the library.",
        "vault": "Keep secrets that memories only point to.",
    },
    "Connect agents": {
        "install": "Connect a coding agent.",
        "uninstall": "Disconnect a coding agent. Your memories stay.",
        "inject": "Keep a block of rules in an agent's instruction file.",
        "rules": "Print the rules that tell a model how to use memory.",
        "package": "Write a plugin package that an agent installs.",
        "mcp": "Serve the memory tools to an MCP client.",
        "hook": "Answer an agent's hook event.",
    },
}


class WholeSummaries(TyperGroup):
    """Lists subcommands by their whole first sentence, which Typer would cut off."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        shown = {name: each.help or "" for name, each in self.commands.items() if not each.hidden}
        with formatter.section("Commands"):
            formatter.write_dl([(name, _first_sentence(text)) for name, text in shown.items()])


class GroupedCommands(TyperGroup):
    """Lists the top-level commands by `GROUPS`."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(len(name) for group in GROUPS.values() for name in group)
        for heading, summaries in GROUPS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), text) for name, text in summaries.items()])


def _first_sentence(text: str) -> str:
    first, stop, _ = " ".join(text.split()).partition(". ")
    return first + stop.rstrip()
