"""Connects Afterword to DeepSeek Harness, with neither Node nor pnpm.

The shim is copied into the Harness home, because a row that points at a removed virtual
environment stops Harness 0.1 from starting. A row in the home's own patch file serves every
profile, and no profile can switch it off: that file is applied last. So there is either that row
or one in each chosen profile, never both.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from afterword.errors import HostError
from afterword.host_specs.dsh import HOST, SPEC
from afterword.hosts import file_transaction, launch
from afterword.hosts.dsh import layout, rows, server
from afterword.hosts.dsh.layout import find_home
from afterword.hosts.dsh.manifest import manifest as build_manifest
from afterword.hosts.dsh.patch_file import PatchFile, Row
from afterword.hosts.dsh.probe import probe, state
from afterword.hosts.dsh.protected_paths import static_protected_paths
from afterword.hosts.installers.base import Installer
from afterword.hosts.reports import HostChange
from afterword.locations import Locations


def install(
    manifest: Mapping[str, object], *, profile: str | None = None, dry_run: bool = False
) -> HostChange:
    """Leave one enabled row for `profile`, or for all. One that serves all already keeps doing so.

    `manifest` is what the shim registers when the engine does not answer at start-up.
    Raises HostError, with nothing changed.
    """
    home = find_home()
    if home is None:
        raise HostError(
            "DeepSeek Harness was not found: ~/.dsh does not exist and DSH_HOME is not set. "
            "Start the Harness once, or set DSH_HOME."
        )
    target = layout.patch_path(home, profile)
    shared = PatchFile.read(layout.patch_path(home, None))
    patches: dict[Path, bytes | None] = {}
    if profile is None or shared.inserted:
        profiles = [file for file in rows.profile_files(home) if file.inserted]
        earlier = [rows.compose(shared), *(rows.compose(file, shared) for file in profiles)]
        patches = {file.path: file.with_only(None) for file in profiles}
        patches[shared.path] = shared.with_only(_build_row(home, _common_settings(earlier)))
    else:
        profiles = [PatchFile.read(target)]
        if shared.overrides:
            # The shared overrides are about to be deleted, so each affected row takes their
            # settings.
            profiles += [file for file in rows.profile_files(home) if file.inserted]
        for file in profiles:
            settings = _merge_settings(rows.compose(file, shared) or shared.overrides)
            patches[file.path] = file.with_only(_build_row(home, settings))
        patches[shared.path] = shared.with_only(None)

    folder = home / layout.SHIM_FOLDER
    shim: dict[Path, bytes | None] = dict.fromkeys(layout.shim_paths(folder))
    shim.update({folder / name: content for name, content in layout.installed_files().items()})
    shim[folder / layout.MANIFEST_FILE] = f"{json.dumps(dict(manifest), indent=2)}\n".encode()
    # The files come first: a running Harness loads a row as soon as it appears.
    return _apply(home, shim | patches, dry_run)


def uninstall(*, profile: str | None = None, dry_run: bool = False) -> HostChange:
    """Remove the row from `profile`, or from everywhere, and the shim once no row needs it.

    Raises HostError, with nothing changed.
    """
    home = find_home()
    if home is None:
        return HostChange(HOST, False, ())
    target = layout.patch_path(home, profile)
    shared = PatchFile.read(layout.patch_path(home, None))
    if profile is not None and shared.inserted:
        raise HostError(
            "Afterword is installed for all profiles, and the Harness cannot leave one out. "
            "Run `afterword uninstall dsh`, then `afterword install dsh --profile NAME` for each "
            "profile that should keep it."
        )
    layers = [shared, *rows.profile_files(home)]
    still_used = profile is not None and any(f.inserted and f.path != target for f in layers)
    contents = {f.path: f.with_only(None) for f in layers if f.path == target or not still_used}
    if not still_used:
        contents.update(dict.fromkeys(layout.shim_paths(home / layout.SHIM_FOLDER)))
    return _apply(home, contents, dry_run)


def _apply(home: Path, contents: Mapping[Path, bytes | None], dry_run: bool) -> HostChange:
    changed = file_transaction.commit(contents, dry_run=dry_run)
    # A folder is left empty only if we created it, as for a profile that was never started.
    for path in map(Path, () if dry_run else changed):
        with suppress(OSError):
            for folder in path.relative_to(home).parents[:-1]:
                (home / folder).rmdir()
    return HostChange(HOST, bool(changed), changed)


def _build_row(home: Path, settings: object) -> Row:
    config: Row = {"command": launch.command("afterword.hosts.dsh")}
    if library_home := launch.library_home():
        config["home"] = library_home
    if settings:
        config["settings"] = settings
    module = home / layout.SHIM_FOLDER / layout.SHIM_ENTRY
    return {"id": layout.ROW_ID, "name": module.as_uri(), "config": config}


def _merge_settings(duplicates: list[Row]) -> object:
    """Merge the settings of the rows that one profile loads. The later row wins."""
    merged: object = {}
    for settings in filter(None, map(rows.settings_of, duplicates)):
        if isinstance(merged, dict) and isinstance(settings, dict):
            merged = merged | settings
        else:
            merged = settings
    return merged


def _common_settings(profiles: list[list[Row]]) -> object:
    """Merge the settings of all profiles. Raises HostError if a profile would lose a value."""
    merged = _merge_settings([row for loaded in profiles for row in loaded])
    for profile_settings in filter(None, map(_merge_settings, profiles)):
        if isinstance(profile_settings, dict) and isinstance(merged, dict):
            is_preserved = profile_settings.items() <= merged.items()
        else:
            is_preserved = profile_settings == merged
        if not is_preserved:
            raise HostError(
                "Afterword's rows in the Harness's profiles have conflicting `settings`, and one "
                "row for all profiles cannot keep them. Make them agree, or go on using "
                "`afterword install dsh --profile NAME`."
            )
    return merged


INSTALLER = Installer(
    SPEC,
    is_present=lambda: find_home() is not None,
    install=lambda request: install(
        build_manifest(request.settings, protected=static_protected_paths(Locations.find())),
        profile=request.profile,
        dry_run=request.dry_run,
    ),
    uninstall=lambda request: uninstall(profile=request.profile, dry_run=request.dry_run),
    state=state,
    probe=probe,
    plugin_folder=layout.SHIM_FOLDER,
    serve=server.main,
)
