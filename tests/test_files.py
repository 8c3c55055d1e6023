"""The atomic writer and the file lock."""

import os
import re
import stat
from pathlib import Path

import pytest

from afterword import files
from afterword.hosts import file_transaction


def test_no_other_module_locks_a_file():
    package = Path(files.__file__).parent
    pattern = re.compile(rb"(?:import|from) (?:filelock|fcntl)\b")
    assert [x.name for x in package.rglob("*.py") if pattern.search(x.read_bytes())] == ["files.py"]


@pytest.mark.skipif(os.name != "posix", reason="needs symlinks and modes")
def test_a_hosts_file_keeps_its_link_and_mode_and_a_private_file_does_not(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o400)
    link.symlink_to(target)
    file_transaction.commit({link: b"host"})
    assert link.is_symlink() and stat.S_IMODE(target.stat().st_mode) == 0o400
    files.write_private(link, b"private")
    assert not link.is_symlink() and stat.S_IMODE(link.stat().st_mode) == 0o600
    assert {x.read_bytes() for x in tmp_path.iterdir()} == {b"host", b"private"}
