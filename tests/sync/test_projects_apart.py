"""Devices whose checkouts get different remotes."""

from support.devices import code_of, device, sync_until_quiet
from support.history import faults, git, history
from support.library import import_rows, message, texts


def point(library, name):
    git(library.workspace.cwd, "remote", "set-url", "origin", f"git@example.invalid:{name}.git")


def held(library):
    return sorted(texts(library.memories()) + history(library))


def test_each_keeps_its_own_records_until_both_have_one_remote_again(tmp_path):
    with device(tmp_path, "a") as first, device(tmp_path, "b") as second:
        for each, name in ((first, "first"), (second, "second")):
            each.remember(f"Stored on the {name}")
            import_rows(each, message(f"Said on the {name}", session=name))
            each.sync.init(str(tmp_path / "remote"), code=lambda: code_of(first), history=True)
        sync_until_quiet(first, second)
        both = held(first)
        assert len(both) == 4 and held(second) == both

        point(second, "blog")
        second.remember("Later on the second")
        sync_until_quiet(first, second)
        assert held(first) == [x for x in both if "first" in x]
        assert held(second) == ["Later on the second", *(x for x in both if "second" in x)]

        point(first, "blog")
        assert held(first) == ["Later on the second", *both]
        sync_until_quiet(first, second)
        assert held(second) == held(first)
        assert faults(first) == faults(second) == []
