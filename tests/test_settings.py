"""The settings and their layers."""

import pytest
from support.library import configure

import afterword
from afterword.errors import InvalidInput


@pytest.fixture
def file(library):
    path = library.workspace.runtime.locations.settings
    path.parent.mkdir(parents=True)
    return path


def test_the_environment_beats_the_project_which_beats_the_file(library, tmp_path, monkeypatch):
    configure(library, recall_limit=2)
    configure(library, recall_limit=3, for_project=True)
    with afterword.open(tmp_path) as elsewhere:
        assert [x.workspace.settings().recall_limit for x in (elsewhere, library)] == [2, 3]
    monkeypatch.setenv("AFTERWORD_RECALL_LIMIT", "4")
    assert library.workspace.settings().recall_limit == 4


def test_a_file_from_windows_is_read_and_keeps_its_comments(library, file):
    file.write_bytes(b'\xef\xbb\xbf# mine\r\nStrict = "yes"\r\nrecall-limit = 2 # few\r\n')
    configure(library, recall_limit=7)
    settings = library.workspace.settings()
    assert (settings.strict, settings.recall_limit) == (True, 7)
    assert b"# mine" in file.read_bytes() and b"7 # few" in file.read_bytes()


@pytest.mark.parametrize(
    "content",
    [b"strcit = true", b'mode = "of"', b"mode = off", b"recall_limit = 0", b"\xff\xfem\0"],
)
def test_a_bad_file_stops_writes_and_is_named(library, file, content):
    file.write_bytes(content)
    with pytest.raises(InvalidInput, match=r"config\.toml"):
        library.remember("Note")
    assert library.doctor()[0].state == "corrupt"
