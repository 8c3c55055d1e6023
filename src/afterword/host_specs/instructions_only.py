"""The specs of the hosts that have no installer, only an instruction file for `inject`."""

from afterword.host_specs.gemini import context_file_name
from afterword.host_specs.spec import Folder, HostSpec, InstructionSpec

SPECS = (
    HostSpec(
        "pi",
        "Pi",
        Folder(".pi/agent", "PI_CODING_AGENT_DIR"),
        InstructionSpec(("AGENTS.md", "CLAUDE.md")),
    ),
    HostSpec(
        "qwen",
        "Qwen Code",
        Folder(".qwen", "QWEN_HOME"),
        InstructionSpec(("QWEN.md",), renamed_by=("settings.json", context_file_name)),
        client_prefix="qwen",
    ),
    HostSpec(
        "workbuddy",
        "WorkBuddy",
        Folder(".workbuddy"),
        InstructionSpec(("MEMORY.md",), max_characters=4000),
    ),
    HostSpec(
        "codebuddy",
        "CodeBuddy",
        Folder(".codebuddy"),
        InstructionSpec(("CODEBUDDY.md",), obsolete_file="AGENTS.md"),
        client_prefix="codebuddy",
    ),
    HostSpec("deepseek", "DeepSeek", Folder(".deepseek")),
    HostSpec("doubao", "Doubao", Folder(".doubao")),
    HostSpec("grok", "Grok", Folder(".grok")),
    HostSpec("zigcode", "ZCode", Folder(".zcode")),
    HostSpec("kylinbot", "KylinBot", Folder(".kylinbot/workspace")),
    HostSpec(
        "generic",
        "Any host that reads ~/AGENTS.md",
        Folder(""),
        InstructionSpec(("AGENTS.md", "CLAUDE.md")),
    ),
)
