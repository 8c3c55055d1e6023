"""The settings: their names, defaults and descriptions, and the layers that they come from."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal

from afterword.errors import InvalidInput, InvalidSetting
from afterword.locations import (
    CONFIG_VARIABLE,
    PLUGIN_SETTINGS,
    plugin_folders,
    settings_override_path,
)

DEFAULT_MODEL = "ibm-granite/granite-embedding-97m-multilingual-r2"
VARIABLE_PREFIX = "AFTERWORD_"
UNGUARDED = "host is unguarded"
"""A host setting that forces the mode `on` to `read-only`, whichever layer set it."""

CAPTURES_ACTIONS = frozenset({"work", "raw"})
"""The values of `capture` under which commands and edited paths are kept."""

Value = bool | int | float | str

# A plugin package's defaults never override the person's own value for these.
_PROTECTED_SETTINGS = frozenset(
    {"strict", "mode", "capture", "auto_inject", "distill", "distill_url", "distill_daily_tokens"}
)

_BOOLEAN_WORDS = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}


@dataclass(frozen=True)
class Option:
    """The description, type and allowed values of one setting."""

    description: str
    type: type[Value]
    choices: tuple[str, ...] = ()
    bounds: tuple[float, float] = (0, 1_000_000)
    per_project: bool = True
    is_secret: bool = False

    def parse(self, raw: object) -> Value:
        """Parse a value or its string form. Raises ValueError, which says what was expected."""
        word = str(raw).strip()
        if self.type is bool:
            if word.lower() in _BOOLEAN_WORDS:
                return _BOOLEAN_WORDS[word.lower()]
            raise ValueError("true or false")
        if self.choices:
            if word.lower() in self.choices:
                return word.lower()
            raise ValueError("one of " + ", ".join(f'"{choice}"' for choice in self.choices))
        if self.type is str:
            if isinstance(raw, str) and word:
                return word
            raise ValueError("a text")
        low, high = self.bounds
        expected = f"a {'whole ' if self.type is int else ''}number from {low} to {high}"
        try:
            number = int(word) if self.type is int else float(word)
        except ValueError:
            raise ValueError(expected) from None
        if not low <= number <= high:
            raise ValueError(expected)
        return number


def _setting(default: Value | None, kind: type[Value], description: str, **limits: Any) -> Any:
    return field(default=default, metadata={"option": Option(description, kind, **limits)})


@dataclass(frozen=True)
class Settings:
    """The effective settings, after all layers are merged."""

    mode: Literal["on", "read-only", "off"] = _setting(
        "on",
        str,
        "`read-only` recalls but stores nothing; `off` gives agents no memory at all.",
        choices=("on", "read-only", "off"),
    )
    strict: bool = _setting(
        False, bool, "Agents' notes wait for review, and history is never injected by itself."
    )
    model: str = _setting(
        DEFAULT_MODEL,
        str,
        "The embedding model's name, or `none` for keyword search only.",
        per_project=False,
    )
    model_idle_seconds: float = _setting(
        600.0,
        float,
        "How long an unused model stays in memory.",
        bounds=(1, 86_400),
        per_project=False,
    )
    project: str | None = _setting(
        None, str, "A project name to use instead of the working directory.", per_project=False
    )
    task: str | None = _setting(
        None, str, "Narrows new memories to this task. They are recalled only while it is set."
    )
    capture: Literal["work", "conversation", "raw", "off"] = _setting(
        "work",
        str,
        "What is kept of sessions: their text with the agent's commands and edited paths, the text "
        "alone, also every event and log as it was, or nothing.",
        choices=("work", "conversation", "raw", "off"),
    )
    history_days: int = _setting(0, int, "Erase history older than this. 0 keeps all of it.")
    daily_snapshots: int = _setting(
        3,
        int,
        "How many daily snapshots of the library are kept. 0 takes none.",
        bounds=(0, 365),
        per_project=False,
    )
    distill: bool = _setting(
        False,
        bool,
        "When a session ends or goes idle, have your own model take notes from it.",
        per_project=False,
    )
    distill_model: str | None = _setting(
        None,
        str,
        "The model that takes notes: a name, or `cheap` for the host's small one. Unset, the "
        "host's usual one.",
        per_project=False,
    )
    distill_url: str | None = _setting(
        None,
        str,
        "An OpenAI-compatible address, such as `http://localhost:11434/v1`, that takes all notes "
        "in place of the hosts. It needs `distill_model`.",
        per_project=False,
    )
    distill_key: str | None = _setting(
        None, str, "Its API key, if it needs one.", per_project=False, is_secret=True
    )
    distill_daily_tokens: int = _setting(
        200_000,
        int,
        "No request for notes is sent that would take the day's tokens past this.",
        bounds=(0, 1_000_000_000),
        per_project=False,
    )
    distill_idle_seconds: float = _setting(
        600.0,
        float,
        "How long after its last turn a session that is still open is distilled.",
        bounds=(0, 86_400),
        per_project=False,
    )
    distill_timeout: float = _setting(
        300.0, float, "Seconds to wait for the model's notes.", bounds=(1, 3600), per_project=False
    )
    auto_recall: bool = _setting(True, bool, "Recall on each of the person's messages.")
    recall_limit: int = _setting(5, int, "Most hits for one message.", bounds=(1, 50))
    recall_bytes: int = _setting(
        3072, int, "Most bytes injected for one message.", bounds=(256, 65536)
    )
    recall_tokens: int = _setting(
        600, int, "Most tokens injected for one message, by estimate.", bounds=(64, 16384)
    )
    recall_timeout: float = _setting(
        3.0, float, "Seconds that a host waits for recall.", bounds=(0.1, 60), per_project=False
    )
    pinned_bytes: int = _setting(
        4096,
        int,
        "Most bytes for pinned memories and rules, which are injected once a session.",
        bounds=(0, 65536),
    )
    brief_bytes: int = _setting(
        1536,
        int,
        "Most bytes for the brief at the start of a session. 0 leaves it out.",
        bounds=(0, 65536),
    )
    instruction_tokens: int = _setting(
        650,
        int,
        "Most tokens for your standing instructions at the start of a session. 0 leaves them out.",
        bounds=(0, 16384),
    )
    session_tokens: int = _setting(
        1500,
        int,
        "Once a session has been given this many tokens, it gets no more from history, commits or "
        "distilled notes, except fixes and warnings at a command, and answers to questions about "
        "earlier work. Each turn after the eighth adds an eighth.",
    )
    titles_only: bool = _setting(False, bool, "Inject titles without their text.")
    show_recall: bool = _setting(
        True,
        bool,
        "Show a line in the host that names what was recalled. Saves and refusals always show.",
    )
    labels: Literal["used", "all", "off"] = _setting(
        "used",
        str,
        "`used` asks the model to name the memories that it used; `all` adds a status line.",
        choices=("used", "all", "off"),
        per_project=False,
    )
    tools: Literal["default", "all"] = _setting(
        "default",
        str,
        "The six everyday tools, or all of them.",
        choices=("default", "all"),
        per_project=False,
    )
    goal_recall: Literal["first", "every", "off"] = _setting(
        "first",
        str,
        "Recall in goal rounds: once for each revision of the goal, regularly, or never.",
        choices=("first", "every", "off"),
    )
    goal_recall_every: int = _setting(
        5, int, 'With `goal_recall = "every"`: round 1 and every Nth round.', bounds=(1, 10_000)
    )
    goal_remind_every: int = _setting(
        0, int, "End every Nth goal round with a reminder to save. 0 is never."
    )
    remind_every: int | None = _setting(
        None,
        int,
        "Remind the model to save at most every N turns. 0 is never. Unset, it is 3 in "
        "interactive sessions without `distill`, and 0 in others.",
    )
    remote_url: str | None = _setting(None, str, "An MCP endpoint that explicit searches also ask.")
    remote_token: str | None = _setting(
        None, str, "Its bearer token. Unset, `DSH_HONCHO_MCP_TOKEN`.", is_secret=True
    )
    remote_tool: str = _setting("honcho_search", str, "Its search tool.")
    remote_timeout: float = _setting(5.0, float, "Seconds to wait for it.", bounds=(0.1, 12))
    notify_chat: str | None = _setting(
        None, str, "The Feishu or Lark chat, `oc_...`, that `notify` sends to.", per_project=False
    )
    notify_base: str = _setting(
        "feishu", str, "`feishu`, `lark`, or an https or loopback URL.", per_project=False
    )
    auto_inject: bool = _setting(
        False,
        bool,
        "At its first start, the MCP server adds the rules to the connected host's instruction "
        "file. The portable package turns this on.",
        per_project=False,
    )
    interactive: bool | None = _setting(
        None,
        bool,
        "Whether a person types the prompts. Unset, the host decides.",
        per_project=False,
    )

    @property
    def recalls(self) -> bool:
        return self.mode != "off" and self.auto_recall

    @property
    def captures(self) -> bool:
        return self.mode == "on" and self.capture != "off"


OPTIONS: Mapping[str, Option] = {each.name: each.metadata["option"] for each in fields(Settings)}
_VARIABLES = {name: VARIABLE_PREFIX + name.upper() for name in OPTIONS}


def parse_setting(name: str, raw: object, origin: str) -> tuple[str, Value]:
    """Validate one setting and return its canonical name and value. Raises InvalidInput."""
    canonical = setting_name(name, origin)
    try:
        return canonical, OPTIONS[canonical].parse(raw)
    except ValueError as expected:
        raise InvalidSetting(f"{origin}: {canonical} must be {expected}, not {raw!r}.") from None


def setting_name(name: str, origin: str) -> str:
    """Return the canonical spelling of a setting's name. Raises InvalidInput if it is unknown."""
    canonical = name.strip().lower().replace("-", "_")
    if canonical not in OPTIONS:
        # A misspelt `strict` or `mode` must not silently leave the unsafe default.
        raise InvalidInput(f"{origin}: {name!r} is not a setting. `afterword config` lists them.")
    return canonical


@dataclass(frozen=True)
class SettingsLayers:
    """Settings by origin. Later ones win: file, other files, host, project, environment."""

    file: Mapping[str, Value]
    host: Mapping[str, Value]
    environment: Mapping[str, Value]
    other_files: Mapping[str, Value] = field(default_factory=dict)
    is_unguarded: bool = False

    @classmethod
    def load(cls, path: Path, host: Mapping[str, object] | None = None) -> "SettingsLayers":
        file = _parse_all(_read(path), str(path))
        host = dict(host or {})
        return cls(
            is_unguarded=bool(host.pop(UNGUARDED, False)),
            file=file,
            other_files=_load_other_files(file),
            host=_parse_all(host, "The plugin's settings"),
            environment=dict(
                parse_setting(name, os.environ[variable], variable)
                for name, variable in _VARIABLES.items()
                if os.environ.get(variable)
            ),
        )

    def resolve(self, project: Mapping[str, Value] | None = None) -> Settings:
        """Merge the layers, with the project's own settings if they are given."""
        return self._merge(project) if project else self._without_project

    @cached_property
    def _without_project(self) -> Settings:
        return self._merge({})

    def _merge(self, project: Mapping[str, Value]) -> Settings:
        files = {**self.file, **self.other_files}
        values: dict[str, Any] = {**files, **self.host, **project, **self.environment}
        if self.is_unguarded and values.get("mode") != "off":
            values["mode"] = "read-only"
        return Settings(**values)


def _load_other_files(main_file: Mapping[str, Value]) -> dict[str, Value]:
    """Load the additional settings files.

    AFTERWORD_CONFIG overrides the plugin's data folder, which overrides the package's defaults.
    """
    values: dict[str, Value] = {}
    for variable, folder in plugin_folders().items():
        path = folder / PLUGIN_SETTINGS
        protected = _PROTECTED_SETTINGS & main_file.keys() if variable == "PLUGIN_ROOT" else ()
        raw = _parse_all(_read(path), str(path))
        values |= {name: value for name, value in raw.items() if name not in protected}
    if override := settings_override_path():
        if not override.exists():
            raise InvalidInput(f"{CONFIG_VARIABLE} names {override}, which is missing. Correct it.")
        values |= _parse_all(_read(override), str(override))
    return values


def _parse_all(raw: Mapping[str, object], origin: str) -> dict[str, Value]:
    return dict(parse_setting(name, value, origin) for name, value in raw.items())


def _read(path: Path) -> Mapping[str, object]:
    try:
        return _parse_toml(path.read_text(encoding="utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except UnicodeDecodeError as error:
        raise InvalidInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise InvalidInput(f"{path} cannot be read: {error}. Correct or remove it.") from error


# An engine reads the same files at every event.
@lru_cache(maxsize=4)
def _parse_toml(text: str) -> Mapping[str, object]:
    return tomllib.loads(text)
