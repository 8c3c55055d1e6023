from contextlib import closing

import pytest
from support.distill import Endpoint
from support.library import configure


@pytest.fixture
def endpoint(library, project, monkeypatch):
    monkeypatch.chdir(project)
    with closing(Endpoint()) as served:
        configure(library, distill_url=served.url, distill_model="local")
        yield served
