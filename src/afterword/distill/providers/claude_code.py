"""Asks Claude Code's model through `claude -p`, with the person's own login."""

import json
import tempfile
from pathlib import Path

from afterword.distill.providers.base import CHEAP, Call, Completion, token_count
from afterword.distill.providers.program import Program, json_objects, without_mentions
from afterword.host_specs.claude_code import HOST

# Not `--bare`, which would ignore a subscription's login.
_ARGUMENTS = (
    *("--print", "--output-format", "json", "--no-session-persistence"),
    *("--tools", "", "--strict-mcp-config", "--disable-slash-commands"),
)
# As variables, which a release that lacks one ignores.
_VARIABLES = {
    "CLAUDE_CODE_SAFE_MODE": "1",
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1",
    "CLAUDE_CODE_ENTRYPOINT": "sdk-cli",
}
_INPUT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


def complete(call: Call) -> Completion:
    program, model = Program(HOST, "claude", call.settings.distill_timeout), _model(call)
    with tempfile.TemporaryDirectory(prefix="afterword-") as name:
        system, settings = Path(name, "system.txt"), Path(name, "settings.json")
        system.write_text(call.request.system, encoding="utf-8")
        settings.write_text(json.dumps({"disableAllHooks": True}), encoding="utf-8")
        files = ("--system-prompt-file", str(system), "--settings", str(settings))
        done = program.run(
            [*_ARGUMENTS, *files, *([f"--model={model}"] if model else [])],
            call.folder or Path(name),
            without_mentions(call.request.prompt),
            **_VARIABLES,
        )
    result = next((x for x in json_objects(done.stdout) if x.get("type") == "result"), {})
    text, usage = result.get("result"), result.get("usage")
    if result.get("is_error") or not isinstance(text, str):
        raise program.failure(done, text)
    return Completion(text, token_count(usage, *_INPUT_COUNTS), token_count(usage, "output_tokens"))


def _model(call: Call) -> str | None:
    return "haiku" if call.settings.distill_model == CHEAP else call.settings.distill_model
