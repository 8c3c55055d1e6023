"""Small disks, read-only folders and memory caps. Each applies to one forked process only."""

import ctypes
import errno
import os
import re
import resource
from contextlib import contextmanager
from pathlib import Path

from support.forks import apart
from support.programs import missing

MIB = 1024 * 1024
_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _PRIVATE = 1, 32, 4096, 16384, 1 << 18
_CAPABILITY_VERSION = 0x20080522
_ORDINARY_USER = 1000


def require_own_mounts():
    def refusal():
        try:
            own_mounts()
        except OSError as error:
            return error.strerror
        return None

    if cause := apart(refusal):
        missing(f"this system gives no user namespace ({cause})")


def own_mounts():
    """Enter new user and mount namespaces: mounts are private, and children are not root."""
    user, group = os.geteuid(), os.getegid()
    _call("unshare", _NEW_USERS | _NEW_MOUNTS)
    Path("/proc/self/setgroups").write_bytes(b"deny")
    Path("/proc/self/uid_map").write_bytes(b"%d %d 1" % (_ORDINARY_USER, user))
    Path("/proc/self/gid_map").write_bytes(b"%d %d 1" % (_ORDINARY_USER, group))
    _mount("none", "/", _RECURSIVE | _PRIVATE)


def mount_small_disk(folder, size):
    _mount("tmpfs", folder, 0, b"tmpfs", b"size=%d,mode=700" % size)


def fill(folder, leaving=0):
    """Fill a small disk until `leaving` bytes are free. Returns the file to delete."""
    disk, ballast = os.statvfs(folder), folder / "ballast"
    assert disk.f_blocks * disk.f_frsize <= 64 * MIB, "That is not a small disk."
    with ballast.open("ab", buffering=0) as file:
        try:
            while True:
                file.write(bytes(MIB))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        file.truncate(max(0, file.tell() - leaving))
    return ballast


@contextmanager
def read_only(folder):
    # A namespace may not drop the flags that its parent set.
    kept = os.statvfs(folder).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
    _mount(folder, folder, _BIND)
    _mount("none", folder, _REMOUNT | _BIND | _READ_ONLY | kept)
    yield
    _call("umount", os.fsencode(folder))


def drop_privileges():
    """Drop all capabilities, since root would write into a folder whatever its mode."""
    _call("capset", (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)())


def capped(more, work):
    """Return `work()`, run in a process whose memory can grow by only `more` bytes."""

    def run():
        status = Path("/proc/self/status").read_bytes()
        cap = int(re.search(rb"VmData:\s*(\d+)", status)[1]) * 1024 + more
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
        return work()

    return apart(run)


def _mount(source, target, flags, kind=None, options=None):
    _call("mount", os.fsencode(source), os.fsencode(target), kind, ctypes.c_ulong(flags), options)


def _call(name, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
