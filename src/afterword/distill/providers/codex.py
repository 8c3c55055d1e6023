"""Asks Codex's model through `codex exec`, at the provider that the session itself used."""

import glob
import json
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from afterword.distill.providers.base import CHEAP, CHEAP_MODEL, Call, Completion, token_count
from afterword.distill.providers.program import Program, json_objects, without_mentions
from afterword.errors import ProviderUnknown
from afterword.host_specs.codex import HOST, SPEC

_ARGUMENTS = ("exec", "--json", "--ephemeral", "--skip-git-repo-check", "--sandbox", "read-only")
_FEATURES = """apps browser_use code_mode code_mode_only computer_use goals hooks image_generation
    memories multi_agent multi_agent_v2 plugins shell_tool sleep_tool tool_suggest unified_exec
    view_image"""
# Codex has no one switch for all its tools. It ignores a setting that it does not know.
_SETTINGS = (
    *(f"features.{name}=false" for name in _FEATURES.split()),
    *("agents.enabled=false", "tools.experimental_request_user_input.enabled=false"),
    *('web_search="disabled"', 'approval_policy="never"', "notify=[]"),
    *("project_doc_max_bytes=0", "skills.include_instructions=false"),
    *("include_environment_context=false", "include_permissions_instructions=false"),
    *("include_apps_instructions=false", "include_collaboration_mode_instructions=false"),
)
# A model's entry in the catalogue brings tools of its own, whatever the settings say.
_NO_TOOLS: dict[str, object] = {
    **dict.fromkeys(("tool_mode", "apply_patch_tool_type", "multi_agent_version")),
    "experimental_supported_tools": [],
    "supports_search_tool": False,
}
_HEADER_LINES = 40


def complete(call: Call) -> Completion:
    program = Program(HOST, "codex", call.settings.distill_timeout)
    provider, model = _provider_and_model(call.session.session)
    with tempfile.TemporaryDirectory(prefix="afterword-") as name:
        folder = Path(name)
        system, catalogue = folder / "system.txt", folder / "models.json"
        models = [x | _NO_TOOLS for x in program.query(["debug", "models"], folder)["models"]]
        system.write_text(call.request.system, encoding="utf-8")
        catalogue.write_text(json.dumps({"models": models}), encoding="utf-8")
        values = {
            "model_instructions_file": str(system),
            "model_catalog_json": str(catalogue),
            "model_provider": provider,
            "model": _chosen_model(call.settings.distill_model, model, models),
        }
        servers = program.query(["mcp", "list", "--json", "-c", "features.plugins=false"], folder)
        disabled = ",".join(f"{_toml(x['name'])}={{enabled=false}}" for x in servers)
        settings = [*_SETTINGS, f"mcp_servers={{{disabled}}}"]
        settings += (f"{key}={_toml(value)}" for key, value in values.items() if value)
        options = (word for each in settings for word in ("-c", each))
        prompt = without_mentions(call.request.prompt)
        done = program.run([*_ARGUMENTS, *options, "-"], folder, prompt)
    events = json_objects(done.stdout)
    last = {str(event.get("type")): event for event in events}
    items = (x.get("item") for x in reversed(events))
    texts = (x["text"] for x in items if isinstance(x, dict) and x.get("type") == "agent_message")
    if "turn.completed" not in last:
        raise program.failure(done, last.get("error", {}).get("message"))
    usage = last["turn.completed"].get("usage")
    counts = token_count(usage, "input_tokens"), token_count(usage, "output_tokens")
    return Completion(str(next(texts, "")), *counts)


def _provider_and_model(session: str) -> tuple[str, str | None]:
    """Read them from the session's log. One with a local model must not go to a remote one."""
    pattern = f"rollout-*-{glob.escape(Path(session).name)}.jsonl"
    rows: dict[object, Any] = {}
    for log in (x for folder in SPEC.log_folders() for x in folder.rglob(pattern)):
        with suppress(OSError), log.open(encoding="utf-8-sig", errors="replace") as file:
            found = json_objects("".join(islice(file, _HEADER_LINES)))
            rows = {str(x.get("type")): x.get("payload") for x in reversed(found)}
    provider = _field(rows.get("session_meta"), "model_provider")
    if provider is None:
        raise ProviderUnknown(
            "A session was left out: Codex's log of it, which says which provider had it, is gone."
        )
    return provider, _field(rows.get("turn_context"), "model")


def _field(payload: object, name: str) -> str | None:
    value = payload.get(name) if isinstance(payload, dict) else None
    return value if isinstance(value, str) else None


def _chosen_model(
    setting: str | None, own: str | None, models: Sequence[dict[str, Any]]
) -> str | None:
    if setting != CHEAP:
        return setting or own
    names = [str(x.get("slug")) for x in models if x.get("visibility") == "list"]
    # A provider that served none of the catalogue's models has not got its small one either.
    return next(filter(CHEAP_MODEL.search, names), own) if own in (*names, None) else own


def _toml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
