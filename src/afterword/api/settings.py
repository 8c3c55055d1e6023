"""The API for settings: shows them, and changes them in the settings file or for one project."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from afterword import files
from afterword.api.access import Facade, open_to_agents, person_only
from afterword.errors import InvalidInput, LibraryError
from afterword.history import upgrade_notice
from afterword.recall.sources.remote import unused_endpoint_hint
from afterword.runtime.workspace import Workspace
from afterword.settings import OPTIONS, Settings, Value, parse_setting, setting_name
from afterword.store.projects.settings import CAPTURE_DEFAULTS


@dataclass(frozen=True)
class EffectiveSetting:
    """A setting's effective value, the layer that it comes from, and its description."""

    name: str
    value: Value | None
    origin: str
    meaning: str


class Configuration(Facade):
    """The object behind `Library.settings`."""

    @open_to_agents
    def overall(self) -> Settings:
        """Return the settings without any project's own values. It does not open the library."""
        return self._workspace.runtime.layers().resolve()

    @open_to_agents
    def listing(self) -> list[EffectiveSetting]:
        """Return every setting's effective value, with secrets masked."""
        layers = self._workspace.runtime.layers()
        with self._workspace.read_unchecked() as txn:
            origins = {
                **dict.fromkeys(layers.file, "file"),
                **dict.fromkeys(layers.other_files, "other file"),
                **dict.fromkeys(txn.tables.project_settings.of(txn.view.project), "project"),
                **dict.fromkeys(layers.environment, "environment"),
            }
            values = {name: getattr(txn.settings, name) for name in OPTIONS}
            values |= {name: "(set)" for name, o in OPTIONS.items() if o.is_secret and values[name]}
            return [
                EffectiveSetting(name, values[name], origins.get(name, "default"), o.description)
                for name, o in OPTIONS.items()
            ]

    @person_only("change settings")
    def set(self, name: str, raw: object | None, *, for_project: bool = False) -> str:
        """Set a setting, or with None remove it, and return its canonical name."""
        name = setting_name(name, "config")
        value = None if raw is None else parse_setting(name, raw, "config")[1]
        if (name, value) == ("capture", "raw"):
            from afterword.history.raw_evidence import require_outside_worktree

            require_outside_worktree(self._workspace.runtime.locations)
        if name in CAPTURE_DEFAULTS:
            # It imports the log readers.
            from afterword.history.capture_off import record_capture_off_turns

            # Settings must remain changeable while the library is locked or damaged.
            with suppress(LibraryError):
                record_capture_off_turns(self._workspace.runtime)
        if for_project:
            _change_for_project(self._workspace, name, value)
        else:
            with self._workspace.runtime.outside_request():
                # Record any manual edit first, since this write overwrites its value or its mtime.
                _record_settings(self._workspace, name)
                _change_file(self._workspace, name, value)
                _record_settings(self._workspace, name)
        return name

    def remote_hint(self) -> str | None:
        """Return a hint on setting `remote_url`, if only the environment names an endpoint."""
        return unused_endpoint_hint(self._workspace.settings())

    def show_upgrade_notice(self, show: Callable[[str], None]) -> None:
        """Call `show` with the one-time notice that capture's default has changed, if it is due."""
        if upgrade_notice.is_notice_due(self._workspace):
            show(upgrade_notice.NOTICE)
            upgrade_notice.record_shown(self._workspace)


def _record_settings(workspace: Workspace, name: str) -> None:
    if name in CAPTURE_DEFAULTS:
        # An invalid value in the file must not prevent correcting it.
        with suppress(InvalidInput):
            workspace.runtime.record_capture_settings(create=True)
    else:
        with suppress(InvalidInput):
            workspace.runtime.record_capture_edits(workspace.runtime.layers())


def _change_for_project(workspace: Workspace, name: str, value: Value | None) -> None:
    if not OPTIONS[name].per_project:
        raise InvalidInput(f"{name} applies to all projects. Leave out --project.")
    with workspace.write_settings() as (tables, project):
        for member in tables.projects.members(project):
            tables.project_settings.set(member, name, value)


def _change_file(workspace: Workspace, name: str, value: Value | None) -> None:
    import tomlkit  # Only needed to keep the person's comments when writing.
    from tomlkit.exceptions import TOMLKitError

    locations = workspace.runtime.locations
    path = locations.settings.resolve()
    try:
        document = tomlkit.parse(path.read_bytes().decode("utf-8-sig") if path.exists() else "")
        spellings = [key for key in document if key.lower().replace("-", "_") == name]
        if value is None:
            for key in spellings:
                del document[key]
        else:
            document[spellings[-1] if spellings else name] = value
        files.make_private_folder(locations.config_dir)
        files.write_private(path, tomlkit.dumps(document).encode())
    except UnicodeDecodeError as error:
        raise InvalidInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (OSError, TOMLKitError) as error:
        raise InvalidInput(f"{path} cannot be changed: {error}. Edit it by hand.") from error
