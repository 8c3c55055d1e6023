"""Logs that format 1 has read are read again, and what it stored is corrected."""

import sys
from datetime import UTC, datetime, timedelta

import pytest
from support.cli import run
from support.devices import code_of, device, sync_until_quiet
from support.history import actions, faults, harvest, history, is_anywhere, messages, sql
from support.hooks import HookedHost
from support.library import configure, texts
from support.logs import Transcript

from afterword.cli.common import open_library
from afterword.history import harvest as harvesting
from afterword.history.candidates import suggest
from afterword.history.upgrade_notice import NOTICE
from afterword.records import Action, Message, State
from afterword.store import schema
from afterword.store.index_state import IndexState
from afterword.text.statements import ExtractedStatement

PLAN = "# Plan\n\n" + "The quokka cache must never be written from a worker thread. " * 2 + "Ever."
QUOTING = "wrap it in <command-name>deploy</command-name> tags"


class Former:
    """A transcript, and its rows in a library as format 1 stored them."""

    def __init__(self, library, home):
        self.library, self.home = library, home
        self.log = Transcript(library.workspace.cwd, gitBranch="tax")

    def store(self, text, *, key=None):
        """For the latest row."""
        row = self.log.rows[-1]
        with self.library.workspace.write(adds=True) as txn:
            identity = "said", "claude-code", key or row["uuid"], row["type"], text
            message = Message(
                id=txn.tables.identity.digest(*identity),
                project=txn.view.project,
                session="s1",
                host="claude-code",
                role=row["type"],
                text=text,
                time=datetime.now(UTC) if key else self.log.time,
            )
            txn.tables.messages.add(message)
        return message

    def user(self, typed, stored=None):
        self.log.user(typed)
        return self.store(stored or typed)

    def reply(self, text):
        self.log.reply(text)
        return self.store(text)

    def plan(self):
        return self.store(self.log.hand_over(PLAN))

    def read_again(self):
        """Twice, since a second reading must change nothing."""
        self.log.write(self.home)
        harvest(self.library)
        found = messages(self.library)
        assert self.library.history.read([self.log.write(self.home)]).messages == 0
        assert (messages(self.library), faults(self.library)) == (found, [])
        return [(x.role, x.text) for x in sorted(found, key=lambda each: each.time)]


@pytest.fixture
def former(library, home):
    return Former(library, home)


def state_of(library, message):
    return State(sql(library, "SELECT state FROM messages WHERE id = ?", message.id)[0][0])


def test_misread_messages_are_superseded_and_the_others_get_their_metadata(former, library):
    misread = [former.plan()]
    former.reply("Started.")
    former.log.refuse(former.log.use("Bash", command="git push"), "never push")
    misread += [
        former.user("Operation stopped by hook: busy"),
        former.user(QUOTING, "wrap it in  tags"),
    ]
    former.reply("Wrapped.")
    assert former.read_again() == [
        *(("assistant", PLAN), ("assistant", "Started."), ("user", "never push")),
        *(("user", QUOTING), ("assistant", "Wrapped.")),
    ]
    assert {state_of(library, each) for each in misread} == {State.SUPERSEDED}
    assert {x.metadata.branch for x in messages(library)} == {"tax"}
    assert actions(library) == [Action("command", "git push", "refused")]
    assert [x.messages for x in library.history.sessions()] == [5]
    assert not {x.id for x in misread} & {x.id for x in library.recall("quokka operation wrap")}


def test_its_candidates_are_withdrawn_and_undo_does_not_notice(former, library):
    plan = former.plan()
    with library.workspace.write() as txn:
        suggest(txn, ExtractedStatement("The cache must never be written", "rule", 1.0), plan)
    library.remember("Lint with ruff")
    assert len(library.pending()) == 1
    former.read_again()
    assert "The cache must never be written" not in texts(library.pending())
    library.undo()
    assert (library.memories(), history(library)) == ([], [PLAN])


@pytest.mark.parametrize("remove", ["forget", "purge"])
def test_the_corrected_form_of_a_removed_message_stays_out(former, library, remove):
    getattr(library, remove)(former.plan().id)
    former.reply("Done.")
    assert former.read_again() == [("assistant", "Done.")]


def test_a_purged_plan_does_not_return_with_the_session_that_proposed_it(former, library, home):
    library.purge(former.plan().id)
    planning = Transcript(library.workspace.cwd, "s0")
    planning.use("ExitPlanMode", plan=PLAN)
    library.history.read([planning.write(home)])
    assert (former.read_again(), is_anywhere(library, "quokka")) == ([], False)


def test_words_that_it_passed_over_stay_out_of_a_forgotten_session(former, library):
    former.user("Tidy it")
    former.log.refuse(former.log.use("Bash", command="git push"), "never push")
    former.log.user("<command-name>/fix</command-name><command-args>the footer</command-args>")
    library.history.forget("s1")
    assert former.read_again() == []


@pytest.mark.parametrize("how", ["message", "session", "age"])
def test_a_superseded_message_is_erased_with_the_rest(former, library, how):
    former.plan()
    former.read_again()
    if how == "message":
        library.purge(messages(library)[0].id)
    elif how == "session":
        library.history.purge("s1")
    else:
        configure(library, history_days=1)
        harvest(library)
    assert sql(library, "SELECT DISTINCT state, text FROM messages") == [("purged", "")]


def test_private_words_that_it_stored_are_erased(former, library):
    former.user("<private>my gecko</private> rename it")
    former.user("Tidy it for Zorblax")
    former.log.refuse(former.log.use("Bash", command="ls"), "#private")
    former.reply("Zorblax it is.")
    assert former.read_again() == [("user", "rename it")]
    assert not is_anywhere(library, "gecko") and not is_anywhere(library, "Zorblax")


def test_a_stored_reply_with_private_words_is_erased(former, library):
    former.user("what do geckos eat?")
    former.reply("A gecko eats insects.")
    former.user("rename <private>gecko Zorblax</private> please")
    former.reply("Zorblax is renamed.")
    former.reply("Done.")
    replies = [text for role, text in former.read_again() if role == "assistant"]
    assert replies == ["A gecko eats insects.", "Done."]
    assert not is_anywhere(library, "Zorblax")


def test_a_reply_that_a_hook_stored_early_is_not_stored_again(former):
    former.log.user("<command-name>/fix</command-name><command-args>the footer</command-args>")
    first = former.log.reply("Looking.")
    former.store("Looking.")
    former.log.reply("Done.")
    former.store("Done.", key=f"{first}>reply")
    assert [text for _, text in former.read_again()] == ["the footer", "Looking.", "Done."]


def test_an_unchanged_log_is_read_again_when_the_readers_change(former, library, monkeypatch):
    former.log.turn("Hello")
    former.log.write(former.home)
    with monkeypatch.context() as patch:
        patch.setattr(harvesting, "_PARSER_VERSION", 1)
        assert (harvest(library).files, harvest(library).files) == (1, 0)
    assert harvest(library).files == 1


def test_corrections_reach_a_device_that_lacks_the_log(tmp_path, home):
    with device(tmp_path, "laptop") as laptop, device(tmp_path, "desk") as desk:
        former = Former(laptop, home)
        former.plan()
        former.reply("Started.")
        former.log.run("make")
        for each in (laptop, desk):
            each.sync.init(str(tmp_path / "remote"), code=lambda: code_of(laptop), history=True)
        sync_until_quiet(laptop, desk)
        assert len(messages(desk)) == 2
        former.read_again()
        sync_until_quiet(laptop, desk)
        assert [(x.text, x.metadata) for x in messages(desk)] == [
            (x.text, x.metadata) for x in messages(laptop)
        ]
        assert actions(desk) == [Action("command", "make")]


@pytest.fixture
def migrated(library, monkeypatch):
    """Makes the library one of format 1, with this `capture` in the settings file."""

    def make(capture=None):
        with monkeypatch.context() as patch:
            patch.setattr(schema, "MIGRATIONS", schema.MIGRATIONS[:1])
            patch.setattr(IndexState, "record_all_current", lambda self: None)
            patch.setattr(IndexState, "outdated", lambda self: {})
            with library.workspace.runtime.database.write(create=True):
                pass
        if capture:
            settings = library.workspace.runtime.locations.settings
            settings.write_text(f'capture = "{capture}"\n', "utf-8")

    return make


def told_by_hook(home, project, **options):
    host = HookedHost("claude-code", home, project, **options)
    return host.send("SessionStart", source="startup").get("systemMessage")


def test_a_hook_tells_the_person_of_the_new_default_once(migrated, home, project):
    migrated()
    assert told_by_hook(home, project, source="exec") is None
    assert [told_by_hook(home, project) for _ in range(2)] == [NOTICE, None]


def test_so_does_a_command_at_a_terminal(migrated, project, monkeypatch, capsys):
    migrated()
    monkeypatch.chdir(project)
    assert run("sessions").err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    for _ in range(2):
        open_library().close()
    assert capsys.readouterr().err == f"{NOTICE}\n"


def test_a_new_library_has_nothing_to_tell(library, home, project):
    library.remember("Lint with ruff")
    assert told_by_hook(home, project) is None


@pytest.mark.parametrize(("chosen", "kept"), [(None, ["old", "new"]), ("conversation", ["new"])])
def test_who_had_chosen_conversation_keeps_it(migrated, library, home, project, chosen, kept):
    migrated(chosen)
    assert (told_by_hook(home, project) is None) == bool(chosen)
    configure(library, capture="work")
    for name, days in (("old", -1), ("new", 1)):
        log = Transcript(project, name, datetime.now(UTC) + timedelta(days=days))
        log.user("Go")
        log.run(name)
        library.history.read([log.write(home)])
    assert [action.text for action in actions(library)] == kept
