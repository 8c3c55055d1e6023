"""DeepSeek Harness: its spec. Its plugin, engine and installer are in `afterword.hosts.dsh`."""

from afterword.host_specs.spec import SHARED_FOLDER, Folder, HostSpec, LogSpec, ShellSpec, SkillSpec

HOST = "dsh"
FOLDER_VARIABLE = "DSH_HOME"

SPEC = HostSpec(
    HOST,
    "DeepSeek Harness",
    Folder(".dsh", FOLDER_VARIABLE),
    installer="afterword.hosts.dsh.install:INSTALLER",
    has_profiles=True,
    logs=LogSpec(
        "afterword.history.logs.harness:HarnessReader",
        ("sessions",),
        title="Harness",
        # A migration to a newer format leaves the older file.
        versioned_name=r"session(?:\.v([0-9]+))?\.jsonl(?:\.zstd)?",
        shows_plugin=True,
    ),
    shell=ShellSpec(("DSH_SESSION_ID",)),
    skills=SkillSpec(".dsh", (Folder(SHARED_FOLDER, "DSH_AGENTS_HOME"),)),
    client_prefix="dsh",
)
