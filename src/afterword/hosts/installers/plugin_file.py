"""The JavaScript plugin of a host that has no command hooks, with the hook's command in it."""

import json
import re
from contextlib import suppress
from importlib.resources import files

from afterword.host_specs.spec import HookSpec
from afterword.hosts.installers import hook_commands

_PLACEHOLDER = 'JSON.parse("{}")'
_INSTALLED = rb"(?m)^const INSTALLED = (\{.*\});\r?$"


def content(spec: HookSpec, command: list[str]) -> bytes:
    """Return the plugin that runs the command."""
    assert spec.plugin
    installed = {
        "command": command,
        "checkedTools": spec.adapter.checked_tools(),
        "seconds": hook_commands.TIMEOUT_SECONDS,
    }
    source = (files("afterword.hosts") / "plugins" / spec.plugin).read_text("utf-8")
    return source.replace(_PLACEHOLDER, json.dumps(installed)).encode()


def command_in(plugin: bytes | None) -> list[str]:
    """Return the command that a plugin runs. It is empty unless the plugin is ours."""
    with suppress(ValueError, LookupError, TypeError):
        if match := re.search(_INSTALLED, plugin or b""):
            command = [str(word) for word in json.loads(match[1])["command"]]
            return command if hook_commands.is_ours(command) else []
    return []
