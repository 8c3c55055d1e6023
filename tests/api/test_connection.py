from contextlib import closing

import pytest
from support.library import as_agent, texts

from afterword.api.connection import connect, connect_beside
from afterword.errors import NotFound, Refused


def test_a_connection_opens_a_project_by_id_or_by_folder(library, project):
    own = library.remember("Staging listens on port 8443.").record.project
    with closing(connect("panel")) as connection:
        assert not connection.library().projects.is_chosen()
        assert connection.library().memories() == []
        for opened in (connection.library(own), connection.library(folder=project)):
            assert texts(opened.memories()) == ["Staging listens on port 8443."]
        with pytest.raises(NotFound):
            connection.library("0" * 32)


def test_a_second_connection_records_its_own_front_end(library):
    with closing(connect_beside(library, "page")) as connection:
        connection.library().remember("Tea is at four.")

    assert [x.provenance.host for x in library.memories()] == ["page"]


def test_an_agent_cannot_name_a_project(library):
    own = library.remember("Tea is at four.").record.project
    connection = connect_beside(as_agent(library), "page")

    with closing(connection), pytest.raises(Refused, match="Only a person can list the projects"):
        connection.library(own)
