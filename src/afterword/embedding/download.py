"""Fetches a model's source files from the Hugging Face hub."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_download, hf_hub_url
from huggingface_hub.file_download import HfFileMetadata
from huggingface_hub.utils import httpx  # type: ignore[attr-defined]  # Exported lazily.
from huggingface_hub.utils.tqdm import tqdm

from afterword.embedding.architecture import (
    CONFIG,
    POOLING,
    TOKENIZER,
    WEIGHTS,
    read_architecture,
)
from afterword.errors import ModelError
from afterword.network import accept_socks_alias

# The hub client waits 10 s unless HF_HUB_ETAG_TIMEOUT says otherwise, as for a slow mirror.
_MAX_METADATA_SECONDS = 300
_OFFLINE_REMEDY = "or install the model from a local folder"
_MIRROR_REMEDY = (
    "Where huggingface.co is out of reach, as in mainland China, set HF_ENDPOINT to a mirror "
    "such as https://hf-mirror.com"
)


def download_model(name: str, folder: Path, progress: Callable[[int, int], None]) -> None:
    """Download the model into `folder`, keeping the files that an earlier attempt completed.

    Raises `ModelError`.
    """
    accept_socks_alias()
    try:
        with _without_xet():
            _download(name, folder, progress)
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise ModelError(
            f"The model hub has no public model named {name!r}. Check the name, "
            f"set HF_TOKEN if the model is private or gated, {_OFFLINE_REMEDY}."
        ) from error
    except (
        OSError,
        ValueError,
        httpx.HTTPError,
        httpx.InvalidURL,
    ) as error:
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        raise ModelError(
            f"Cannot download {name}: {cause.rstrip('.')}. Check the name, the network, any proxy "
            f"and the free disk space and try again, {_OFFLINE_REMEDY}. {_MIRROR_REMEDY}"
        ) from error


@contextmanager
def _without_xet() -> Iterator[None]:
    """Disable Xet, which fetches large files from its own servers and bypasses HF_ENDPOINT."""
    before, constants.HF_HUB_DISABLE_XET = constants.HF_HUB_DISABLE_XET, True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_XET = before


def _download(name: str, folder: Path, progress: Callable[[int, int], None]) -> None:
    # The client reads this variable only when it is first imported.
    endpoint = os.environ.get("HF_ENDPOINT", "").rstrip("/") or None
    files = _list_files(name, endpoint)
    total = sum(metadata.size or 0 for metadata in files.values())
    # A killed attempt leaves a partial file that the client neither resumes nor removes.
    for partial in folder.rglob("*.incomplete"):
        partial.unlink()
    done = 0
    progress(done, total)
    for file, metadata in files.items():
        if file == TOKENIZER:
            read_architecture(folder)  # Refuse the wrong kind of model before its large files.
        size = metadata.size or 0
        hf_hub_download(
            name,
            file,
            revision=files[CONFIG].commit_hash,
            local_dir=folder,
            endpoint=endpoint,
            tqdm_class=_silent_bar(progress, done, done + size, total),
        )
        _verify(folder / file, metadata)
        done += size
        progress(done, total)


def _silent_bar(
    progress: Callable[[int, int], None], start: int, end: int, total: int
) -> type[tqdm]:
    """A progress bar class that reports one file as the span `start` to `end` of `total`."""

    class Bar(tqdm):
        furthest = start  # The client may run two bars for a file: received, and written.

        def __init__(self, **options: Any) -> None:
            self._reached = start
            super().__init__(**options | {"disable": True})  # type: ignore[no-untyped-call]

        def update(self, n: float | None = 1) -> None:
            self._reached += int(n or 0)
            Bar.furthest = max(Bar.furthest, min(self._reached, end))
            progress(Bar.furthest, total)

    return Bar


def _list_files(name: str, endpoint: str | None) -> dict[str, HfFileMetadata]:
    """The files to fetch, small ones first, all from one commit."""
    timeout = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_METADATA_SECONDS)
    files: dict[str, HfFileMetadata] = {}
    for file in (CONFIG, POOLING, TOKENIZER, WEIGHTS):
        commit = files[CONFIG].commit_hash if files else None
        url = hf_hub_url(name, file, revision=commit, endpoint=endpoint)
        try:
            files[file] = get_hf_file_metadata(url, timeout=timeout, endpoint=endpoint)
        except errors.RemoteEntryNotFoundError as error:
            if file != POOLING:
                raise ModelError(
                    f"{name} has no {file} on the model hub. "
                    "Choose a ModernBERT embedding model with safetensors weights."
                ) from error
    return files


def _verify(path: Path, metadata: HfFileMetadata) -> None:
    """Verify a large file against its ETag, a SHA-256. The hub client checks only the size."""
    if not re.fullmatch("[0-9a-f]{64}", metadata.etag or ""):
        return
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if digest != metadata.etag:
        path.unlink()
        raise ModelError(f"{path.name} was damaged in the download (wrong checksum). Try again.")
