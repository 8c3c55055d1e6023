"""The paths of Afterword's files. Nothing here touches the disk."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import platformdirs

APP_NAME = "afterword"
HOME_VARIABLE = "AFTERWORD_HOME"
CONFIG_VARIABLE = "AFTERWORD_CONFIG"
XDG_VARIABLES = ("XDG_DATA_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME")
"""The variables that relocate the library, the key and the model."""
PLUGIN_VARIABLES = ("PLUGIN_ROOT", "PLUGIN_DATA")
TENCENTDB_FILE = "vectors.db"
TENCENTDB_VARIABLE = "MISSHER_TENCENTDB_DIR"
# Not config.toml: PLUGIN_ROOT may have been inherited from another plugin.
PLUGIN_SETTINGS = "afterword.toml"


@dataclass(frozen=True)
class Locations:
    """The data, config and model directories, and the paths inside them."""

    data_dir: Path
    config_dir: Path
    models_dir: Path

    @classmethod
    def find(cls, home: str | os.PathLike[str] | None = None) -> "Locations":
        """Resolve the directories from `home`, `AFTERWORD_HOME` or the platform's defaults."""
        models_dir = platformdirs.user_cache_path(APP_NAME) / "models"
        if home := home or os.environ.get(HOME_VARIABLE):
            folder = Path(home).expanduser().absolute()
            return cls(folder, folder, models_dir)
        return cls(
            platformdirs.user_data_path(APP_NAME),
            platformdirs.user_config_path(APP_NAME),
            models_dir,
        )

    @cached_property
    def settings(self) -> Path:
        return self.config_dir / "config.toml"

    # The library and the key each have a folder of their own, because on some platforms, and
    # under AFTERWORD_HOME, the data and config folders are the same one.
    @cached_property
    def library(self) -> Path:
        return self.data_dir / "library" / "library.db"

    @cached_property
    def snapshots(self) -> Path:
        return self.library.with_name("snapshots")

    @cached_property
    def uncaptured(self) -> Path:
        return self.library.with_name("uncaptured")

    @cached_property
    def queued_saves(self) -> Path:
        return self.library.with_name("queued-saves")

    @cached_property
    def sync_clone(self) -> Path:
        return self.data_dir / "sync-clone"

    @cached_property
    def deferred_settings(self) -> Path:
        return self.library.with_name("deferred-switches.json")

    @property
    def sockets(self) -> Path:
        """The folder of the embedding servers' sockets.

        It is beside the models, since hosts differ in which variables they pass on to a process.
        """
        return self.models_dir.with_name("sockets")

    @property
    def hook_failures(self) -> Path:
        return self.data_dir / "hook-faults"

    @cached_property
    def hooks(self) -> Path:
        """The folder in which hook commands and MCP servers find each other."""
        return self.models_dir.with_name("hooks")

    @cached_property
    def hook_sockets(self) -> Path:
        return self.hooks / "sockets"

    @cached_property
    def key(self) -> Path:
        return self.config_dir / "keys" / "library.key"

    @cached_property
    def device(self) -> Path:
        return self.key.with_name("device.json")


def plugin_folders() -> dict[str, Path]:
    """Return the folders that an Agent Plugins host gave this process, by variable name.

    The host may delete them.
    """
    return {name: Path(os.environ[name]) for name in PLUGIN_VARIABLES if os.environ.get(name)}


def default_tencentdb_path() -> Path:
    """Return the default path of the TencentDB plugin's database, the same on every platform."""
    folder = os.environ.get(TENCENTDB_VARIABLE) or "~/.local/share/missher-memory/tencentdb"
    return Path(folder).expanduser() / TENCENTDB_FILE


def settings_override_path() -> Path | None:
    """Return the settings file that `AFTERWORD_CONFIG` names, if it is set."""
    value = os.environ.get(CONFIG_VARIABLE)
    return Path(value).expanduser() if value else None
