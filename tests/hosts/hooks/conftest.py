import pytest
from support.hooks import HookedHost


@pytest.fixture(params=["claude-code", "codex"])
def new_host(request, home, project, monkeypatch):
    """Begins a session of each host in turn."""
    monkeypatch.chdir(project)
    # A busy machine must not turn a recall into a missed deadline.
    monkeypatch.setenv("AFTERWORD_RECALL_TIMEOUT", "60")
    return lambda **options: HookedHost(request.param, home, project, **options)


@pytest.fixture
def host(new_host):
    return new_host()
