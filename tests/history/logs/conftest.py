import pytest
from support.logs import write_rows

from afterword.history.logs import read_log


@pytest.fixture
def read(tmp_path):
    """Writes rows as a log and reads it."""
    return lambda rows, **options: list(read_log(write_rows(tmp_path / "log", rows, **options)))
