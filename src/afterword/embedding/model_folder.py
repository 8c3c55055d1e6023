"""The on-disk layout of an installed model.

    <models>/<name>-<hash>/model.json    the manifest; writing it publishes a build
    <models>/<name>-<hash>/<id>/         the build

A build's folder is named by its id, so a process that has an older `InstalledModel` can never
load other weights under that id.
"""

import hashlib
import json
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from afterword.files import durable_rename

# Raise this when older builds can no longer be loaded, or their vectors differ by more than
# rounding. They then count as not installed, and their vectors as another model's.
BUILDER_VERSION = 2

MANIFEST = "model.json"
GRAPH = "graph.onnx"
EMBEDDINGS = "embeddings.bin"
PARAMETERS = "parameters.json"

ID_LENGTH = 16
_ID = f"[0-9a-f]{{{ID_LENGTH}}}"


@dataclass(frozen=True)
class InstalledModel:
    """A model that is ready to load. Vectors are comparable only if their `id` is the same."""

    name: str
    id: str
    folder: Path
    dimensions: int


def model_home(name: str, models_dir: Path) -> Path:
    """The folder for everything about `name`. Any name gives one safe path component."""
    readable = re.sub(r"[^a-z0-9]+", "-", name.lower())[:56].strip("-")
    digest = hashlib.sha256(name.encode("utf-8", "surrogatepass")).hexdigest()[:8]
    return models_dir.absolute() / f"{readable}-{digest}"


def find_model(name: str, models_dir: Path) -> InstalledModel | None:
    """Return the model, or None unless it is fully installed. Downloads and creates nothing."""
    home = model_home(name, models_dir)
    try:
        match json.loads((home / MANIFEST).read_bytes()):
            case {
                "builder": builder,
                "id": str(model_id),
                "dimensions": int(dimensions),
                "sizes": dict(sizes),
            } if builder == BUILDER_VERSION and re.fullmatch(_ID, model_id):
                folder = home / model_id
                if all((folder / file).stat().st_size == size for file, size in sizes.items()):
                    return InstalledModel(name, model_id, folder, dimensions)
    except (OSError, ValueError):
        pass
    return None


def publish(staged: InstalledModel, home: Path) -> InstalledModel:
    """Make a finished build the installed one. The caller holds the lock on `home`.

    Until the manifest is replaced, readers see the previous build. Reinstalling the same id
    replaces each file with an equivalent one.
    """
    folder = home / staged.id
    folder.mkdir(mode=0o700, exist_ok=True)
    sizes = {file.name: file.stat().st_size for file in sorted(staged.folder.iterdir())}
    for file in sizes:
        durable_rename(staged.folder / file, folder / file, sync_folder=False)
    manifest = {
        "name": staged.name,
        "builder": BUILDER_VERSION,
        "id": staged.id,
        "dimensions": staged.dimensions,
        "sizes": sizes,
    }
    (staged.folder / MANIFEST).write_text(json.dumps(manifest, indent=2), encoding="utf-8")
    durable_rename(staged.folder / MANIFEST, home / MANIFEST, sync_folder=False)
    for other in home.iterdir():
        if other != folder and re.fullmatch(_ID, other.name):
            # Windows keeps the files of a running encoder; the next install removes them.
            shutil.rmtree(other, ignore_errors=True)
    return InstalledModel(staged.name, staged.id, folder, staged.dimensions)
