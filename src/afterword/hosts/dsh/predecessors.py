"""Detects predecessor memory plugins in the Harness's profiles. Read-only."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from afterword.hosts.dsh import layout, profile_packages
from afterword.hosts.dsh.patch_file import PatchFile, Row
from afterword.hosts.dsh.rows import config_of, is_enabled


@dataclass(frozen=True)
class _Plugin:
    title: str
    row_id: str
    packages: tuple[str, ...]
    folder_keys: tuple[str, ...] = ()
    """The keys of its configuration that say where its memory is."""

    def is_in(self, row: Row) -> bool:
        # A row can have any id, and name the module by its path.
        module = "/" + str(row.get("name")).replace("\\", "/") + "/"
        return row.get("id") == self.row_id or any(f"/{x}/" in module for x in self.packages)


_PLUGINS = (
    _Plugin("Respire", "respire-memory", ("@rsrsai/dsh", "respire-dsh")),
    _Plugin("dsh-memory", "dsh-memory", ("dsh-memory",), ("memoryDir",)),
    _Plugin("Missher", "missher-memory", ("dsh-missher-memory",)),
    _Plugin("agentmem", "agent-memory", ("dsh-agent-memory",), ("portableRepo", "captureDir")),
)


@dataclass(frozen=True)
class Predecessor:
    """A predecessor plugin's row in one profile."""

    title: str
    row: Row
    file: PatchFile
    """The last patch layer that determines whether it is enabled."""
    folders: tuple[Path, ...]
    """Its data folders, according to its configuration."""


@dataclass(frozen=True)
class DisableInstruction:
    """An instruction for the person on how to disable some plugins."""

    plugins: tuple[str, ...]
    instruction: str


def find(home: Path) -> list[Predecessor]:
    """Return each predecessor once per profile. Raises HostError if a patch file is unreadable."""
    shared = PatchFile.read(home / layout.PATCH_FILE)
    profiles: list[Path | None] = [*sorted(home.glob("profiles/*/"))]
    return [
        Predecessor(plugin.title, row, file, _folders(plugin, row))
        for profile in profiles or [None]
        for row, file in _effective_rows(profile, shared)
        for plugin in _PLUGINS
        if plugin.is_in(row)
    ]


def disable_instructions(found: Iterable[Predecessor]) -> list[DisableInstruction]:
    """Return one instruction per file, since following one could invalidate a second."""
    advice: list[DisableInstruction] = []
    by_file: dict[Path, list[Predecessor]] = {}
    for each in (x for x in found if is_enabled(x.row)):
        if isinstance(each.row.get("id"), str):
            by_file.setdefault(each.file.path, []).append(each)
        else:
            row = f"the row named {each.row.get('name')} in {each.file.path}"
            advice.append(DisableInstruction((each.title,), f"add `disabled: true` to {row}."))
    for group in by_file.values():
        titles, ids = dict.fromkeys(x.title for x in group), (x.row["id"] for x in group)
        advice.append(
            DisableInstruction(tuple(titles), _instruction(dict.fromkeys(ids), group[0].file))
        )
    return list(dict.fromkeys(advice))


def _effective_rows(profile: Path | None, shared: PatchFile) -> list[tuple[Row, PatchFile]]:
    """Return the rows after applying all layers, each with the file in which to disable it."""
    layers = [(shared.patches, shared)]
    if profile:
        own = PatchFile.read(profile / layout.PATCH_FILE)
        layers[:0] = [(list(_bundled_patches(profile)), own), (own.patches, own)]
    rows: list[tuple[Row, PatchFile]] = []
    for patches, file in layers:
        for patch in patches:
            if "insert" in patch:
                rows += [(dict(row), file) for row in _flatten(patch["insert"])]
            elif matches := [
                n for n, (row, _) in enumerate(rows) if row.get("id") == patch.get("id", 0)
            ]:
                row, earlier = rows[matches[-1]]
                changes = {key: value for key, value in patch.items() if key != "name"}
                rows[matches[-1]] = row | changes, file if "disabled" in patch else earlier
    return rows


def _bundled_patches(profile: Path) -> Iterator[Row]:
    for name in profile_packages.bundles(profile):
        if any(plugin.is_in({"name": name}) for plugin in _PLUGINS):
            yield from PatchFile.read(profile / "node_modules" / name / layout.PATCH_FILE).patches


def _flatten(rows: object) -> Iterator[Row]:
    for row in rows if isinstance(rows, list) else []:
        if isinstance(row, dict) and not row.get("group"):
            yield row
        elif isinstance(row, dict) and is_enabled(row):
            yield from _flatten(row.get("config"))


def _folders(plugin: _Plugin, row: Row) -> tuple[Path, ...]:
    values = (config_of(row).get(key) for key in plugin.folder_keys)
    texts = (x for x in values if isinstance(x, str) and "\0" not in x)
    # Not `expanduser` for all, which raises for an unknown user's `~name`.
    paths = (Path(x).expanduser() if x.startswith("~/") else Path(x) for x in texts)
    return tuple(filter(Path.is_absolute, paths))


def _instruction(ids: Iterable[str], file: PatchFile) -> str:
    patches = [json.dumps({"id": each, "disabled": True}, ensure_ascii=False) for each in ids]
    opening = re.search(r"(?m)^( *)(\[|-(?=\s))", file.text)
    indent, list_marker = opening.groups() if opening else ("", "-")
    if file.original is None:
        action, prefix = f"create {file.path} with this", "-"
    elif list_marker == "-":
        action, prefix = f"add this to the end of {file.path}", f"{indent}-"
    elif file.patches:
        action, prefix = f"put this before the last `]` in {file.path}", ","
    else:
        # Text after the `[]` of a new profile would break the file.
        action, prefix = f"replace the `[]` in {file.path} with this", "-"
    return f"{action}:" + "".join(f"\n{prefix} {each}" for each in patches)
