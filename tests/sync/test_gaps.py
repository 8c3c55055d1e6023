"""The question about history, and what each sync says did not travel."""

import pytest
from support.cli import run, run_json
from support.devices import clone, code_of, device
from support.library import as_agent, import_rows, message

import afterword
from afterword.errors import ModelError, Refused
from afterword.maintenance import model_setup


@pytest.fixture
def on(monkeypatch):
    """Makes a library's machine the one that commands run on, and gives it a name."""

    def switch(library):
        folder = library.workspace.cwd
        monkeypatch.chdir(folder)
        monkeypatch.setenv("AFTERWORD_HOME", str(folder.parent / "home"))
        monkeypatch.setattr("platform.node", lambda: folder.parent.name)

    return switch


@pytest.fixture
def laptop(tmp_path, on):
    with device(tmp_path, "laptop") as library:
        import_rows(library, *(message(f"Said in {x}.", session=x) for x in ("one", "two")))
        on(library)
        yield library


@pytest.fixture
def desk(tmp_path, laptop, on):
    """A second device, to which the laptop sends no history."""
    laptop.sync.init(str(tmp_path / "remote"))
    with device(tmp_path, "desk") as library:
        on(library)
        library.sync.init(str(tmp_path / "remote"), code=code_of(laptop))
        yield library


@pytest.fixture
def gaps(on):
    """Syncs a library, and returns its gaps of one kind."""

    def of(library, kind):
        on(library)
        return [x for x in library.sync.run().gaps if x.kind == kind]

    return of


@pytest.mark.parametrize(
    ("options", "answer", "history"),
    [
        ([], "\n", True),
        ([], "n\n", False),
        (["--history"], "", True),
        (["--no-history"], "", False),
    ],
)
def test_init_asks_at_a_terminal_unless_an_option_answers(
    laptop, tmp_path, options, answer, history
):
    result = run("sync", "init", tmp_path / "remote", *options, stdin=answer.encode(), tty=True)
    assert ("history too (recommended)? [Y/n]" in result.err) == bool(answer)
    assert laptop.status().sync.history == history


def test_a_script_sends_no_history_and_both_sides_say_so_until_it_is_sent(laptop, tmp_path, on):
    remote = tmp_path / "remote"
    assert "not sent (2 sessions). `afterword sync --history`" in run("sync", "init", remote).out
    with device(tmp_path, "desk") as desk:
        on(desk)
        joined = run("sync", "init", remote, stdin=code_of(laptop).encode())
        assert "No history comes from laptop. Run `afterword sync --history` there." in joined.out
        assert run_json("sync")["gaps"][0]["kind"] == "remote history"

        on(laptop)
        assert "sends its history from now on" in run("sync", "--history").out
        on(desk)
        assert "history" not in run("sync").out.split("\n", 1)[1]
        assert desk.status().messages == 2


def test_the_other_side_learns_when_history_stops(laptop, desk, on, gaps):
    on(laptop)
    run_json("sync", "--history")
    assert "no longer sends" in run("sync", "--no-history").out
    assert not gaps(desk, "remote history")
    import_rows(laptop, message("Said later.", session="three"))
    assert [x.count for x in gaps(laptop, "history")] == [1]
    assert gaps(desk, "remote history")
    assert not gaps(desk, "history")


def test_machines_of_one_name_are_told_apart(laptop, desk, tmp_path, on, gaps):
    with device(tmp_path / "other", "laptop") as twin:
        import_rows(twin, message("Said on the twin.", session="twin"))
        on(twin)
        twin.sync.init(str(tmp_path / "remote"), code=code_of(laptop))
    (gap,) = gaps(desk, "remote history")
    assert gap.count == gap.detail.count("another device (") == 2


def test_an_idle_sync_writes_no_batch(laptop, desk, tmp_path, gaps):
    before = set((tmp_path / "remote").rglob("*.batch"))
    assert gaps(laptop, "history")
    assert gaps(desk, "remote history")
    assert set((tmp_path / "remote").rglob("*.batch")) == before


def test_the_report_of_a_former_device_id_is_dropped(laptop, desk, tmp_path, on, gaps):
    on(laptop)
    with clone(laptop, tmp_path / "snapshot") as rolled_back:
        laptop.remember("Written after the snapshot.")
        laptop.sync.run()
        rolled_back.sync.set_history(True)
        assert not gaps(rolled_back, "remote history")
    assert not gaps(desk, "remote history")


def test_only_the_person_chooses_and_only_once_sync_is_set_up(laptop, tmp_path):
    assert "not set up" in run("sync", "--history").err
    assert run("sync", "--history", "init", tmp_path / "remote").code == 2
    laptop.sync.init(str(tmp_path / "remote"))
    with pytest.raises(Refused):
        as_agent(laptop).sync.set_history(True)


def test_sources_and_settings_are_named_until_the_devices_agree(laptop, desk, tmp_path, on, gaps):
    def set_up(library):
        on(library)
        wiki = library.workspace.cwd / "wiki"
        wiki.mkdir()
        run_json("source", "add", wiki)
        run_json("config", "set", "strict", "true", "--project")
        run_json("config", "set", "recall_limit", "9")

    set_up(laptop)
    run_json("config", "set", "remote_url", "https://example.invalid/mcp")
    assert [x.detail for x in gaps(laptop, "sources")] == ["1 bound source stays on this device."]
    on(desk)
    shown = run("sync", "--details").out
    assert "1 source is bound on laptop, and 0 here." in shown
    assert "differ from those of laptop: recall_limit, strict in shop. " in shown
    _, history, rest = run("sync").out.splitlines()
    assert history.startswith("No history")
    assert "sources, settings" in rest

    set_up(desk)
    assert not any(gaps(x, kind) for x in (desk, laptop) for kind in ("sources", "settings"))


def test_a_project_without_a_remote_is_named_until_it_is_linked(laptop, desk, tmp_path, gaps):
    here, there = tmp_path / "laptop" / "notes", tmp_path / "desk" / "my-notes"
    for folder in (here, there):
        folder.mkdir()
    with afterword.open(here, home=tmp_path / "laptop" / "home") as library:
        library.remember("Chapters are numbered from zero.")
    assert not gaps(laptop, "projects")
    assert "notes" in gaps(desk, "projects")[0].detail
    with afterword.open(there, home=tmp_path / "desk" / "home") as library:
        library.projects.link("notes")
        assert library.memories()
    assert not gaps(desk, "projects")


def test_a_missing_or_failing_model_is_named_unless_none_is_wanted(laptop, desk, monkeypatch, gaps):
    def fail(*_):
        raise ModelError("It is damaged.")

    monkeypatch.delenv("AFTERWORD_MODEL", raising=False)
    assert "model install" in gaps(desk, "model")[0].remedy
    monkeypatch.setenv("AFTERWORD_MODEL", "none")
    laptop.remember("Anything")
    assert not gaps(laptop, "model")
    monkeypatch.setattr(model_setup, "embed_backlog", fail)
    assert gaps(desk, "model")[0].remedy == "It is damaged."


def test_the_command_says_when_no_host_is_connected(desk, home):
    assert "No host is connected" in run("sync", "--details").out
    (home / ".claude").mkdir()
    run_json("install", "claude-code")
    assert "No host is connected" not in run("sync", "--details").out


def test_a_folder_that_was_only_published_to_is_no_bound_source(laptop, desk, gaps, tmp_path):
    laptop.remember("Staging listens on port 8443.")
    laptop.publish(tmp_path / "team")
    assert gaps(laptop, "sources") == gaps(desk, "sources") == []
