"""The makers' own Gemini CLI, OpenCode and Copilot CLI, set up as in `real_hosts`."""

import json

from support.harness_model import ToolCall
from support.real_hosts import MADE_UP_KEY, ROOT, RealHost

GEMINI_SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "model": {"name": "gemini-2.5-flash", "skipNextSpeakerCheck": True},
    "tools": {"useRipgrep": False},
}
OPENCODE_SWITCHES = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "SHARE")


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2), "utf-8")


class Gemini(RealHost):
    id = "gemini"
    program_pattern = "@google/gemini-cli/bundle/gemini.js"
    recall_tool = "mcp_afterword_memory_recall"
    arguments = working_arguments = ("--approval-mode", "yolo")

    def __init__(self, home, project, model):
        super().__init__(home, project, model)
        self.environment |= {
            "GOOGLE_GEMINI_BASE_URL": model.url,
            "GEMINI_API_KEY": MADE_UP_KEY,
            # Both halve the time of a start.
            "GEMINI_CLI_NO_RELAUNCH": "true",
            "NODE_COMPILE_CACHE": str(ROOT / ".hosts" / "node-cache"),
        }
        write_json(home / ".gemini" / "settings.json", GEMINI_SETTINGS)
        write_json(home / ".gemini" / "trustedFolders.json", {str(project): "TRUST_FOLDER"})

    def shell(self, command):
        return ToolCall("run_shell_command", {"command": command})

    def reading(self, name):
        return ToolCall("read_file", {"file_path": str(self.project / name)})

    def writing(self, name, content):
        return ToolCall("write_file", {"file_path": str(self.project / name), "content": content})


class OpenCode(RealHost):
    id = "opencode"
    program_pattern = "opencode-*/bin/opencode"
    recall_tool = "afterword_memory_recall"
    # With a title, no request asks the model for one.
    arguments = working_arguments = ("run", "--title", "A test")

    def __init__(self, home, project, model):
        super().__init__(home, project, model)
        self.environment |= {f"OPENCODE_DISABLE_{x}": "1" for x in OPENCODE_SWITCHES}
        self.environment["PWD"] = str(project)
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": model.url, "apiKey": MADE_UP_KEY},
            "models": {"scripted": {}},
        }
        settings = {
            "$schema": "https://opencode.ai/config.json",
            "provider": {"scripted": provider},
            "model": "scripted/scripted",
            "permission": "allow",
            "snapshot": False,
        }
        folder = home / ".config" / "opencode"
        write_json(folder / "opencode.json", settings)
        # Or it would download the types that plugins may import, which ours does not.
        (folder / "node_modules").mkdir(exist_ok=True)
        locked = {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}
        write_json(folder / "package-lock.json", {"packages": locked})

    def shell(self, command):
        return ToolCall("bash", {"command": command, "description": "Runs it"})

    def reading(self, name):
        return ToolCall("read", {"filePath": str(self.project / name)})

    def writing(self, name, content):
        return ToolCall("write", {"filePath": str(self.project / name), "content": content})

    def delegating(self, task):
        return ToolCall("task", {"description": "Look", "prompt": task, "subagent_type": "general"})


class Copilot(RealHost):
    id = "copilot"
    program_pattern = "@github/copilot-*/copilot"
    recall_tool = "afterword-memory_recall"
    arguments = working_arguments = ("--allow-all",)

    def __init__(self, home, project, model):
        super().__init__(home, project, model)
        self.environment |= {
            # This turns off its login, telemetry and updates.
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_PROVIDER_BASE_URL": model.url,
            "COPILOT_MODEL": "scripted",
            # It unpacks 235 MB of itself there.
            "COPILOT_CACHE_HOME": str(ROOT / ".hosts" / "copilot-cache"),
        }
        (home / ".copilot").mkdir(exist_ok=True)

    def shell(self, command):
        return ToolCall("bash", {"command": command, "description": "Runs it"})

    def reading(self, name):
        return ToolCall("view", {"path": str(self.project / name)})

    def writing(self, name, content):
        return ToolCall("create", {"path": str(self.project / name), "file_text": content})

    def delegating(self, task):
        given = {"name": "look", "description": "Look", "prompt": task, "mode": "sync"}
        return ToolCall("task", given | {"agent_type": "explore"})
