"""Loads the notification settings and the Lark app's credentials."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from afterword.errors import InvalidInput
from afterword.network import is_loopback
from afterword.runtime.workspace import Workspace
from afterword.settings import Settings

BASE_URLS = {"feishu": "https://open.feishu.cn", "lark": "https://open.larksuite.com"}
CREDENTIALS = ("LARK_APP_ID", "LARK_APP_SECRET")


@dataclass(frozen=True, repr=False)
class LarkAccount:
    """The API base URL, the recipient chat and the sending app's credentials."""

    base: str
    chat: str
    app_id: str
    app_secret: str


def find_account(workspace: Workspace) -> LarkAccount:
    """Load the account. Raises InvalidInput, which names the missing setting or credential."""
    layers = workspace.runtime.layers()
    settings = layers.resolve()
    chat, base = settings.notify_chat, settings.notify_base
    if workspace.caller.is_agent:
        # Read only the main settings file: an agent can set environment variables, and through them
        # name other settings files.
        chat = str(layers.file.get("notify_chat", ""))
        base = str(layers.file.get("notify_base", Settings.notify_base))
    if not chat or not re.fullmatch(r"oc_[\w-]+", chat, re.ASCII):
        problem = "The setting notify_chat is not a chat id" if chat else "No chat is configured"
        raise InvalidInput(
            f"{problem}. The person can set one with `afterword config set notify_chat oc_...`."
        )
    return LarkAccount(base_url(base), chat, *_credentials(workspace))


def base_url(setting: str) -> str:
    """Expand and validate `notify_base`. It must be HTTPS, or HTTP on a loopback address."""
    url = BASE_URLS.get(setting.lower(), setting).rstrip("/")
    try:
        parts = urlsplit(url)
        host = parts.hostname if parts.port != 0 else None
    except ValueError:
        host = None
    if host and re.fullmatch(r"[!-~]+", url) and not set("@?#") & set(url):
        is_secure = parts.scheme == "https" or (parts.scheme == "http" and is_loopback(host))
        if is_secure:
            return url
    raise InvalidInput(
        "The setting notify_base must be feishu, lark, an https URL or a loopback one. "
        "The person can correct it with `afterword config set notify_base feishu`."
    )


def _credentials(workspace: Workspace) -> list[str]:
    """Return the app id and secret, each from the environment, `~/.env` or else the vault."""
    found: dict[str, str] = {}
    for source in (lambda: os.environ, _dotenv, lambda: _from_vault(workspace)):
        values = source()
        found = {x: value for x in CREDENTIALS if (value := (values.get(x) or "").strip())} | found
        if len(found) == len(CREDENTIALS):
            return [found[name] for name in CREDENTIALS]
    missing = next(name for name in CREDENTIALS if name not in found)
    raise InvalidInput(
        f"{missing} is not in the environment, ~/.env or the vault. "
        f"The person can store it with `afterword vault set {missing}`."
    )


def _dotenv() -> dict[str, str | None]:
    import logging

    from dotenv import dotenv_values

    # Other programs share the file, so do not warn about lines that fail to parse.
    logging.getLogger("dotenv.main").setLevel(logging.ERROR)
    path = Path.home() / ".env"
    try:
        # Some password managers make this a named pipe, and reading one can block forever.
        if not path.is_file():
            return {}
        with path.open(encoding="utf-8-sig", errors="replace") as stream:
            return dotenv_values(stream=stream, interpolate=False)
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}. Check its mode.") from error


def _from_vault(workspace: Workspace) -> dict[str, str]:
    with workspace.runtime.database.read() as tables:
        entries = tables.vault.all()
        refs = sorted(ref for ref in entries if ref.upper() in CREDENTIALS)
        return {ref.upper(): tables.vault.open(entries[ref]) for ref in refs}
