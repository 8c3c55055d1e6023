"""Asks the OpenAI-compatible address that the person has set."""

import json
import time
from contextlib import suppress

import httpx2

from afterword.distill.providers.base import CHEAP, Call, Completion, token_count, value_at
from afterword.errors import DistillError, NotSent
from afterword.network import accept_socks_alias, is_loopback
from afterword.settings import Settings

_PATH = "/chat/completions"
_MAX_REPLY_BYTES = 4 << 20
_ADVICE = {401: "Check distill_key.", 404: "Check distill_url and distill_model."}


def complete(call: Call) -> Completion:
    settings, request = call.settings, call.request
    url = _url(settings)
    # The rest of a URL can contain a key.
    name = url.netloc.decode()
    messages = [("system", request.system), ("user", request.prompt)]
    # No limit on the answer: servers name it differently, and a reasoning model needs much more.
    body = {
        "model": settings.distill_model,
        "messages": [{"role": role, "content": text} for role, text in messages],
    }
    try:
        status, reply = _post(url, body, settings)
    except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
        raise NotSent(f"{name} cannot be reached. Start it, or correct distill_url.") from error
    except httpx2.TimeoutException as error:
        seconds = settings.distill_timeout
        raise DistillError(
            f"{name} gave no answer within {seconds:g} s (distill_timeout)."
        ) from error
    except (httpx2.HTTPError, ImportError, OSError, ValueError) as error:
        raise DistillError(f"The request to {name} failed ({type(error).__name__}).") from error
    if status != 200:
        said = value_at(reply, "error", "message") or value_at(reply, "error") or ""
        said = str(said).replace(settings.distill_key or "\0", "[key]")
        raise NotSent(f"{name} answered {status}. {_ADVICE.get(status, '')} {said}")
    text, usage = value_at(reply, "choices", 0, "message", "content"), value_at(reply, "usage")
    if not isinstance(text, str):
        raise DistillError(f"{name} sent no chat completion. Check distill_url.")
    counts = token_count(usage, "prompt_tokens"), token_count(usage, "completion_tokens")
    return Completion(text, *counts)


def _url(settings: Settings) -> httpx2.URL:
    """Return the address of chat completions. Raises NotSent if the settings cannot work."""
    try:
        url = httpx2.URL(settings.distill_url or "")
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host or "%" in url.host:
        raise NotSent("distill_url is not valid. Write it as http://localhost:11434/v1.")
    if url.scheme == "http" and not is_loopback(url.host):
        raise NotSent(
            "distill_url would send sessions over the network unencrypted. "
            "Use https, or a tunnel to localhost."
        )
    if settings.distill_model in (None, CHEAP):
        raise NotSent("distill_url needs distill_model, the name of a model that it serves.")
    return url.copy_with(path=url.path.rstrip("/").removesuffix(_PATH) + _PATH)


def _post(url: httpx2.URL, body: object, settings: Settings) -> tuple[int, object]:
    seconds, key = settings.distill_timeout, settings.distill_key
    deadline, content = time.monotonic() + seconds, bytearray()
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    accept_socks_alias()
    with (
        # A proxy named in the environment would see a session that is meant to stay here.
        httpx2.Client(timeout=seconds, trust_env=not is_loopback(url.host)) as client,
        client.stream("POST", url, json=body, headers=headers) as response,
    ):
        for chunk in response.iter_bytes():
            content += chunk
            if time.monotonic() > deadline:
                raise httpx2.ReadTimeout("")
            if len(content) > _MAX_REPLY_BYTES:
                break
    with suppress(ValueError, RecursionError):
        return response.status_code, json.loads(content)
    return response.status_code, None
