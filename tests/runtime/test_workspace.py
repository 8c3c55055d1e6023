import importlib.util
import subprocess
import sys

UNUSED_BY_A_SEARCH = (
    "afterword.memory.write_transaction",
    "afterword.store.outbox",
    "afterword.store.revision_queries",
)


def test_a_cold_search_imports_no_code_for_writing(library, project):
    library.remember("The staging server listens on port 8443")
    program = (
        "import sys, afterword.cli; afterword.cli.main(['recall', 'staging']); print(*sys.modules)"
    )
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=project, capture_output=True, check=True, timeout=60
    )
    words = result.stdout.decode().split()

    assert {"8443", "afterword.runtime.workspace"} <= set(words)
    assert all(map(importlib.util.find_spec, UNUSED_BY_A_SEARCH))
    assert set(words).isdisjoint(UNUSED_BY_A_SEARCH)
