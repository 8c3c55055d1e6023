"""Installs a model: download, build, smoke-test, publish."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from afterword.embedding.architecture import CONFIG, TOKENIZER, WEIGHTS
from afterword.embedding.dependencies import NO_TELEMETRY, require_runtime
from afterword.embedding.encoder import LOAD_SECONDS, Encoder
from afterword.embedding.model_folder import InstalledModel, find_model, model_home, publish
from afterword.errors import ModelError
from afterword.files import try_lock

Progress = Callable[[str, int, int], None]

# Long enough for another process to download the model over a slow line.
LOCK_SECONDS = 1800.0
_SMOKE_TEST_TEXTS = ("", "Back up the database before a deploy. 部署之前先备份。" * 20)


def install_model(
    name: str, models_dir: Path, *, source: Path | None = None, progress: Progress | None = None
) -> InstalledModel:
    """Install `name` from the hub, unless it is there already, or replace it from `source`.

    `source` has config.json, tokenizer.json and model.safetensors, and is not needed afterwards.
    `progress(stage, done, total)` reports "download" in bytes, then "build" as 0 and 1 of 1.
    Safe to run from several processes and to kill: readers see the old model or the new one.

    Raises `ModelError`.
    """
    if source is None and (model := find_model(name, models_dir)):
        return model
    require_runtime()
    os.environ.update(NO_TELEMETRY)
    home = model_home(name, models_dir)
    try:
        if source is not None:
            _require_files(source)
        models_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        home.mkdir(mode=0o700, exist_ok=True)
        (home / ".gitignore").write_text("*\n", encoding="utf-8")
        with try_lock(home / "install.lock", LOCK_SECONDS) as has_lock:
            if not has_lock:
                raise ModelError(
                    f"Another process is still installing {name}. Let it finish or end it, and "
                    "try again."
                )
            if source is None and (model := find_model(name, models_dir)):
                return model  # Another process installed it while we waited.
            return _install(name, home, source, progress or (lambda *_: None))
    except OSError as error:
        raise ModelError(
            f"Cannot install {name}: {error}. Check the permissions and the free disk space."
        ) from error
    except ImportError as error:
        raise ModelError(
            f"A package for recall by meaning does not load: {error}. Reinstall Afterword."
        ) from error


def _require_files(source: Path) -> None:
    if missing := [file for file in (CONFIG, TOKENIZER, WEIGHTS) if not (source / file).is_file()]:
        raise ModelError(
            f"{source} lacks {', '.join(missing)}. Name a folder that holds the model's files."
        )


def _install(name: str, home: Path, source: Path | None, progress: Progress) -> InstalledModel:
    from afterword.embedding.build import build_model

    downloads, staging = home / "download", home / "staging"
    if source is None:
        from afterword.embedding.download import download_model

        download_model(name, downloads, lambda done, total: progress("download", done, total))
    progress("build", 0, 1)
    shutil.rmtree(staging, ignore_errors=True)  # Left by a killed attempt.
    staging.mkdir(mode=0o700)
    try:
        staged = build_model(name, source or downloads, staging)
        _smoke_test(staged)
        # Before publishing, since nothing would come back to remove them after a kill.
        shutil.rmtree(downloads, ignore_errors=True)
        model = publish(staged, home)
    except ModelError:
        if source is None:
            shutil.rmtree(downloads, ignore_errors=True)  # A retry with these files would fail too.
        raise
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    progress("build", 1, 1)
    return model


def _smoke_test(staged: InstalledModel) -> None:
    encoder = Encoder(staged)
    try:
        encoder.encode(_SMOKE_TEST_TEXTS, max_tokens=256, timeout=LOAD_SECONDS)
    except ModelError as error:
        raise ModelError(
            f"{staged.name} does not run here, so it was not installed "
            f"({encoder.last_failure or 'it timed out'}). "
            "Check the model's files, upgrade onnxruntime, or choose another model."
        ) from error
    finally:
        encoder.close()
