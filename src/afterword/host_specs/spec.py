"""`HostSpec`: everything that shared code may need to know about a host.

These are named tuples, which cost less to define than dataclasses. Every hook and every command
imports this package.
"""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from afterword.host_specs.hook_adapter import HookAdapter

Keys = tuple[str | int, ...]
"""The path to a value in a settings file."""

WORKSPACE_FOLDER = "${workspaceFolder}"
"""A placeholder that an editor replaces with the open folder."""
SHARED_FOLDER = ".agents"
"""The folder that hosts share by convention, in a project and in the home folder."""


class Folder(NamedTuple):
    """A folder under the home folder, which an environment variable may relocate."""

    default: str
    variable: str | None = None
    subfolder: str = ""
    """What is appended to the variable's value."""

    def path(self, *, strip: bool = False) -> Path:
        """Resolve the folder. With `strip`, white space around the variable's value is ignored."""
        root = os.environ.get(self.variable, "") if self.variable else ""
        if root := root.strip() if strip else root:
            return Path(root).expanduser().absolute() / self.subfolder
        return Path.home() / self.default


class InstructionSpec(NamedTuple):
    """A host's user-level instruction files, and how it chooses among them."""

    names: tuple[str, ...] = ("AGENTS.md",)
    """File names, of which the host reads the first that exists. Empty if it has no such file."""
    renamed_by: tuple[str, Callable[[bytes], str | None]] | None = None
    """A settings file that can replace `names`, and a function that finds the name in it."""
    override: str | None = None
    """A file that shadows all the others unless it is empty."""
    fallback: str | None = None
    """A file, relative to the home folder, that the host reads when it has none of its own."""
    max_characters: int | None = None
    """How much of the file the host reads."""
    obsolete_file: str | None = None
    """A file in the folder that the host does not read, but where 0.1.0 put its block."""
    id: str | None = None
    """The host's name in `afterword inject` and in the block, if that differs from its id."""


class McpSpec(NamedTuple):
    """Where a host's settings list its MCP servers, and the keys of an entry."""

    file: Callable[[Path], Path]
    """Maps the host's folder to the settings file."""
    servers_key: str = "mcpServers"
    options: Mapping[str, object] = {}
    """Default fields of the entry. The person's own values win."""
    project: str | None = None
    """The value of `--project`, for a host that starts its servers outside the project."""
    has_command_list: bool = False
    environment_key: str = "env"
    forwarding_key: str | None = None
    """The key that lists variables to forward, for a host that gives a server almost none."""
    model_variables: Callable[["SettingsFile"], list[str]] | None = None
    """Lists the variables that its own program needs to reach its model. They are forwarded too."""
    recorded_variables: tuple[str, ...] = ()
    """Variables written with their values, for a host that may not inherit the shell's."""
    allowing: Mapping[str, object] = {}
    """The fields of the entry with which its tools run without a question."""
    referenced_variables: tuple[str, ...] = ()
    """Variables written as `$NAME`, which the host expands."""


class SettingsFile(Protocol):
    """A host's settings file, parsed."""

    path: Path

    def get(self, keys: Keys) -> Any:
        """Return the value at `keys`, or None."""


Handlers = Mapping[Keys, dict[str, Any]]
"""Afterword's hooks in a settings file, by their keys: hooks, event, group, hooks, index."""


class FolderTrust(NamedTuple):
    """How a host decides whether to run hooks and MCP servers in a folder."""

    file: Callable[[Path], Path]
    """Given the host's folder, returns the JSON file of the person's choices."""
    is_trusted: Callable[[SettingsFile, SettingsFile, Path], bool]
    """Decides from the hook settings and that file."""
    remedy: str


class HookSpec(NamedTuple):
    """Where a host's hooks are installed, and the adapter that answers them."""

    adapter: HookAdapter
    file: str
    """The settings file or the plugin, in the host's folder."""
    is_flat: bool = False
    """Whether the file has a `version`, and an event lists its handlers and not groups of them."""
    plugin: str | None = None
    """For a host that loads JavaScript instead: the plugin's source, in `hosts/plugins`."""
    marketplace_keys: Keys = ()
    """The setting in that file which is true while the host runs our marketplace's plugin."""
    allow_rule: tuple[Keys, str] | None = None
    """A list in that file, and the item in it with which our tools run without a question."""
    options: Mapping[str, object] = {}
    """Further fields of each command's handler."""
    matchers: Mapping[str, str] = {}
    """By event, other than a tool's: the only case in which it is wanted."""
    timeout_unit: int = 1
    """How many of the units of a handler's `timeout` make a second."""
    denies_on_failure: bool = False
    """Whether a command that fails, even to start, can deny a call or discard a prompt."""
    reports_event: bool = True
    """Whether an event has its own name among its fields."""
    takes_arguments: bool = False
    """Whether a hook can be a program and its arguments, rather than a line for a shell."""
    why_skipped: Callable[[SettingsFile, SettingsFile, Handlers], str | None] | None = None
    """Given the MCP and the hook settings, says why the host will not run valid hooks."""
    folder_trust: FolderTrust | None = None


class LogSpec(NamedTuple):
    """Where a host keeps its session logs, and which parser reads them."""

    parser: str
    """A `LogParser` class, as `module:name`. It is imported when a log is first read."""
    folders: tuple[str, ...]
    """Subfolders of the host's folder, the one with current sessions first."""
    title: str | None = None
    """The host's name in a message about its logs, if that is not its title."""
    index_files: tuple[str, ...] = ()
    """Files beside the first folder that are named like logs, but are not."""
    skipped_folders: tuple[str, ...] = ()
    """The names of folders among the logs that hold no session of the person's."""
    versioned_name: str | None = None
    """A regex for a log's name that captures a version. Only a folder's newest version is read."""
    shows_plugin: bool = False
    """Whether a log shows which turns ran without Afterword's plugin."""
    root: Folder | None = None
    """What `folders` are in, if that is not the host's folder."""
    patterns: tuple[str, ...] = ()
    """Globs for the logs in a folder that also holds other files."""
    file_variable: str | None = None
    """A variable that names a further file, absolute or in the first folder."""
    lags_at_stop: bool = False
    """Whether a stop brings no reply, and comes before the log has the end of the turn."""
    deletes_rewound: bool = False
    """Whether a rewind deletes its turns from the log."""


class ShellSpec(NamedTuple):
    """The environment variables by which the shell of a host's agent is recognized."""

    session_variables: tuple[str, ...] = ()
    """Variables whose value is the session id."""
    variables: tuple[str, ...] = ()
    is_persons_terminal: Callable[[], bool] | None = None
    """Whether this is a terminal that has the variables, although the person types in it."""


class SkillSpec(NamedTuple):
    """Where a host looks for skills, besides under `skills` in its own folder."""

    project_folder: str
    """The folder in a project that has its `skills`."""
    other_folders: tuple[Folder, ...] = ()
    """Further user-level folders that have `skills`."""
    plugin_cache: str | None = None
    """The subfolder of the host's folder that holds its plugins, which may bring skills."""
    write_folder: str = SHARED_FOLDER
    """Under whose `skills` an approved skill is written, in the project or the home folder."""


class HostSpec(NamedTuple):
    """A host. It has an instruction file by default, and only those other parts that it names."""

    id: str
    title: str
    folder: Folder
    """Where it keeps its user-level settings."""
    instructions: InstructionSpec = InstructionSpec()
    mcp: McpSpec | None = None
    hooks: HookSpec | None = None
    """With these two, `afterword install` adds the MCP server and the hooks."""
    installer: str | None = None
    """An `Installer` of its own, as `module:name`, for a host that loads a plugin instead."""
    has_profiles: bool = False
    """Whether that installer takes `--profile`."""
    next_step: str | None = None
    """What the person must do after an install, besides restarting the host."""
    logs: LogSpec | None = None
    model_provider: str | None = None
    """A `Provider` that asks its model through its own program, as `module:name`."""
    provider_variables: tuple[str, ...] = ()
    """The variables that decide where that program sends a request."""
    shell: ShellSpec = ShellSpec()
    skills: SkillSpec | None = None
    client_prefix: str | None = None
    """How the name of its MCP client begins, in lower case."""
    project_variable: str | None = None
    """A variable in which it gives an MCP server the project's folder."""
    process_variable: str | None = None
    """A variable whose value one host process shares with its hooks, MCP servers and shells."""

    @property
    def is_installable(self) -> bool:
        return bool(self.hooks or self.installer)

    @property
    def can_allow_tools(self) -> bool:
        """Whether it asks before a memory tool runs, and an installer can turn that off."""
        return bool((self.mcp and self.mcp.allowing) or (self.hooks and self.hooks.allow_rule))

    def log_folders(self) -> list[Path]:
        """Return the folders of its session logs, whether or not they exist."""
        names = self.logs.folders if self.logs else ()
        root = (self.logs and self.logs.root) or self.folder
        return [root.path(strip=True) / name for name in names]

    def named_log_file(self) -> Path | None:
        """Return the file that `LogSpec.file_variable` names, if it is set."""
        name = os.environ.get(self.logs.file_variable or "") if self.logs else None
        return self.log_folders()[0] / name if name else None
