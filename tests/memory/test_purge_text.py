"""`purge --text` erases a value from every table and snapshot, and blocklists it."""

import base64
import json
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import pytest
import zstandard
from support.cli import run, run_json
from support.devices import code_of, device, state_of, sync_until_quiet
from support.history import faults, history, is_anywhere, messages
from support.library import as_agent, configure, import_rows, message, texts

import afterword
from afterword.errors import InvalidInput, Refused, SecretRefused
from afterword.maintenance import daily_snapshot
from afterword.records import now
from afterword.store import cipher
from afterword.store.outbox import OutboxMessage
from afterword.store.sent_text import Segment
from afterword.store.usage import UsageEvent
from afterword.text import similarity

# No rule for secrets knows it, and each of its words is looked for, since indexes keep those.
VALUE = 'wombat/quolls "numbat" bilby'
WORDS = ("wombat", "quoll", "numbat", "bilby")
IN_BASE64 = base64.b64encode(f"ann:{VALUE}".encode()).decode()

WITHOUT_FREE_TEXT = """keys log arrivals forks remote_batches remote_entries remote_messages
    remote_replaced remote_keyrings awaited_messages aliases tombstones ledger clearings uptimes
    files_read marks uses touches sent_sources excerpt_groups occupants origins session_starts
    rejections rejections_read excluded_spans imported_periods sqlite_sequence
    sqlite_schema index_state distill_queue memory_part_vectors passage_part_vectors
    memory_vectors message_vectors passage_vectors excerpt_vectors excerpt_files"""
# A value in one of these is named, since the library needs them as they are.
NAMES_AND_ADDRESSES = "remote sessions sources legacy_bindings pages checkouts exhibits"


def tables_holding(connection, words):
    """By looking at every cell, with none of the code that the purge uses."""
    found = {}
    names = connection.execute("SELECT name FROM pragma_table_list WHERE schema = 'main'")
    for (name,) in names.fetchall():
        rows = connection.execute(f"SELECT * FROM {name}").fetchall()
        if name == "chunks":
            rows = [zstandard.decompress(data) for _, data in rows]
        found[name] = any(word.lower() in str(rows).lower() for word in words)
    return found


def files_of(library):
    database = library.workspace.runtime.database
    for path in (database.locations.library, *database.locations.snapshots.glob("*.db")):
        with closing(cipher.connect(path, database.working_key(), writes=False)) as connection:
            yield connection


def is_in_any_file(library, words=WORDS):
    return any(
        any(tables_holding(each, words).values())
        # Free pages too. A short word could occur among the cipher's random bytes.
        or any(word.encode() in each.serialize("main") for word in words)
        for each in files_of(library)
    )


@pytest.fixture
def leaked(past, library, tmp_path):
    """The value in every kind of record, in two projects and in a snapshot."""
    configure(library, capture="raw")
    past.commit(f"Sign in with {VALUE} because the old phrase has expired")
    log = past.log(branch="main")
    log.user(f"Always sign in to the kiln with {VALUE} from now on.")
    log.run(f"curl https://kiln.example/{quote(VALUE, safe='')}", f"error: {VALUE} is refused")
    log.run(f"kiln open {IN_BASE64}")
    log.run(f"kiln open {'-v ' * 323}{VALUE} --and-more")
    log.reply(f"The kiln opens with {json.dumps(VALUE)}, because its door was replaced.")
    past.read(log)
    old = library.remember(f"The kiln has a very long and winding name, and its phrase is {VALUE}")
    library.update(old.id, text="The kiln is in the cellar", tags=[VALUE], triggers=[VALUE])
    as_agent(library).suggest(f"Try {VALUE} first", title=f"On {VALUE}")
    library.connect("kiln", "opens with", VALUE)
    (wiki := tmp_path / "wiki").mkdir()
    (wiki / "kiln.md").write_text(f"# Kiln\nSay {VALUE} at the door.\n", encoding="utf-8")
    library.sources.add_folder(wiki)
    with library.workspace.runtime.database.write() as tables:
        tables.outbox.put(OutboxMessage("1", "", "", "agent", None, VALUE, f"It is {VALUE}", 0))
        request = tables.distill_requests.begin("codex", "p", 1)
        tables.distill_requests.end(request, 0, 0, 0, f"The provider says: {VALUE}")
        tables.session_state.put("s", {"goals": [VALUE]})
        use = tables.usage.add("p", UsageEvent("search", "s", "codex", now().timestamp()))
        tables.sent.add(use, [Segment(f"A legacy row: {json.dumps(VALUE)}")])
    (tmp_path / "other").mkdir()
    with afterword.open(tmp_path / "other") as other:
        configure(other, for_project=True, task=VALUE)
        other.remember("Fired on Mondays")
        import_rows(other, message("Hello", speaker=VALUE, ref=VALUE))
        other.projects.rename(f"Of {VALUE}")
    daily_snapshot.take_daily(library.workspace.runtime)
    return old


def test_no_table_of_the_library_or_a_snapshot_keeps_it(leaked, library, past, tmp_path):
    before = [tables_holding(each, WORDS) for each in files_of(library)]
    unfilled = {x for x, holds in before[1].items() if not holds and "_terms_" not in x}
    # A new table must be given the value in `leaked`, or be put on one of these lists.
    assert unfilled <= {*WITHOUT_FREE_TEXT.split(), *NAMES_AND_ADDRESSES.split()}
    backup = library.backups.write(tmp_path / "backup.db")

    done = library.purge_text(VALUE)

    assert not is_in_any_file(library, [*WORDS, IN_BASE64[8:20]])
    assert faults(library) == []
    assert not any(word in repr(done) for word in WORDS)
    assert {(x.kind, Path(x.place).name) for x in done.copies if x.kind != "commit"} == {
        ("backup", Path(backup.path).name),
        ("wiki page", "kiln.md"),
        ("host's logs", "projects"),
    }
    assert "commit" in {x.kind for x in done.copies}
    # The rest of each record stays, and is found.
    assert history(library)[0] == "Always sign in to the kiln with [redacted] from now on."
    assert messages(library)[0].metadata.actions[0].error == "error: [redacted] is refused"
    assert {hit.kind for hit in library.recall("kiln sign in phrase door", 20)} >= {
        "fact",
        "commit",
        "page",
    }
    assert "sign in to the kiln with [redacted]" in past.start()
    assert library.truth.log(leaked.id)[0].text.endswith("its phrase is [redacted]")
    library.backups.restore(
        next(x.path for x in library.backups.copies() if x.kind == "daily"), str
    )
    assert faults(library) == []


def test_it_stays_out_of_harvests_writes_imports_and_restores(past, library, agent, tmp_path):
    library.remember(f"The phrase is {VALUE}")
    import_rows(library, message(f"Imported {VALUE}"))
    library.backups.write(tmp_path / "backup.db")
    library.purge_text(VALUE)
    assert library.backups.restore(tmp_path / "backup.db", str).purged is not None

    configure(library, capture="raw")
    past.commit(f"Drop {VALUE} because it has leaked")
    past.session((f"Use {quote(VALUE)}", f"Sent {IN_BASE64}"))
    import_rows(library, message(f"Imported {VALUE}"), {"text": f"Also {VALUE}"})
    for write in (library.remember, agent.remember, lambda x: library.connect("a", "is", x)):
        with pytest.raises(SecretRefused, match="purged"):
            write(f"Again {VALUE}")

    assert not is_in_any_file(library)
    assert history(library) == ["Imported [redacted]", "Use [redacted]", "Sent [redacted]"]
    assert texts(library.memories()) == ["The phrase is [redacted]", "Also [redacted]"]
    assert faults(library) == []


def test_a_snapshot_keeps_it_out_when_the_library_is_lost(past, library):
    library.remember("Builds use Node 20")
    daily_snapshot.take_daily(library.workspace.runtime)
    library.purge_text(VALUE)
    library.workspace.runtime.database.close()
    library.workspace.runtime.locations.library.unlink()
    assert library.backups.restore(library.backups.copies()[0].path, str).purged is None
    past.session(f"Use {VALUE}")
    assert history(library)[0] == "Use [redacted]"


def test_every_device_erases_it_whenever_it_wrote_or_joined(tmp_path):
    with (
        device(tmp_path, "laptop") as laptop,
        device(tmp_path, "desk") as desk,
        device(tmp_path, "late") as late,
    ):

        def join(each):
            each.sync.init(str(tmp_path / "remote"), code=lambda: code_of(laptop), history=True)

        laptop.remember(f"Sent: {VALUE}")
        import_rows(laptop, message(f"Said: {VALUE}"))
        join(laptop)
        join(desk)
        laptop.remember(f"Not sent yet: {VALUE}")
        desk.remember(f"Written meanwhile: {VALUE}")
        import_rows(desk, message(f"Said meanwhile: {VALUE}", session="t"))
        daily_snapshot.take_daily(desk.workspace.runtime)
        desk.sync.run()
        assert [x.kind for x in laptop.purge_text(VALUE).copies] == ["remote"]
        sync_until_quiet(laptop, desk)
        join(late)
        sync_until_quiet(laptop, desk, late)
        assert state_of(laptop) == state_of(desk) == state_of(late)
        for each in (laptop, desk, late):
            assert not is_in_any_file(each)
            assert faults(each) == []
            assert (len(each.memories()), len(history(each))) == (3, 2)


def test_the_command_shows_the_locations_and_never_the_value(library, project, monkeypatch):
    monkeypatch.chdir(project)
    memory, given = library.remember(f"The phrase is {VALUE} today"), f"{VALUE}\n".encode()
    unasked = run("purge", "--text", stdin=given)
    assert f"memory {memory.id[:8]}  (project)  The phrase is [redacted] today" in unasked.err
    assert (unasked.code, is_anywhere(library, "numbat")) == (1, True)
    wrong = run("purge", "--text", *VALUE.split())
    done = run("purge", "--text", "--yes", stdin=given)
    assert (wrong.code, done.code, is_anywhere(library, "numbat")) == (2, 0, False)
    assert not any(word in repr([unasked, wrong, done]) for word in WORDS)
    with pytest.raises(Refused, match="cannot be undone"):
        library.undo()
    assert run_json("purge", "--text", "--allow", stdin=given) == {"status": "allowed"}
    assert library.remember(f"It was {VALUE}").status == "stored"


def test_only_the_person_can_and_not_for_a_short_text(library, agent):
    for method in (agent.find_text, agent.purge_text, agent.allow_text):
        with pytest.raises(Refused):
            method(VALUE)
    for short in ("", " 12345 ", "redacted"):
        with pytest.raises(InvalidInput):
            library.purge_text(short)


def test_a_value_that_is_also_a_fields_own_breaks_no_record(library):
    memory = library.remember("The order is confirmed by the clerk")
    done = library.purge_text("confirmed")
    assert library.show(memory.id).record.trust == "confirmed"
    assert texts(library.memories()) == ["The order is [redacted] by the clerk"]
    assert "memories.trust" in {each.place for each in done.copies}
    assert faults(library) == []


def test_an_open_library_serves_nothing_from_before(past, library, project):
    library.remember(f"The kiln opens with {VALUE}")
    past.session(("How does the kiln open?", f"It opens with {VALUE}, because it must."))
    similarity.term_set(VALUE)
    assert VALUE in repr([hit.text for hit in library.recall("kiln")])
    with afterword.open(project) as other:
        other.purge_text(VALUE)
    served = [library.recall("kiln"), library.context("How does the kiln open?"), library.brief()]
    assert "[redacted]" in repr(served) and "numbat" not in repr(served)
    assert library.recall("numbat") == []
    misses = similarity.term_set.cache_info().misses
    similarity.term_set(VALUE)
    assert similarity.term_set.cache_info().misses == misses + 1


def test_the_vault_erases_older_copies_and_blocks_encoded_ones(past, library):
    past.session((f"The kiln opens with {VALUE}", "Noted."))
    library.remember(f"The phrase is {VALUE}")
    daily_snapshot.take_daily(library.workspace.runtime)
    kept = library.vault.set("kiln", VALUE)
    assert {each.kind for each in kept.erased} >= {"memory", "message"}
    assert not is_in_any_file(library)
    assert library.vault.get("kiln") == VALUE
    # The general rule for random tokens refuses Base64 before the vault is asked.
    for encoded, remedy in ((quote(VALUE), "vault:kiln"), (IN_BASE64, "vault")):
        with pytest.raises(SecretRefused, match=remedy):
            library.remember(f"Open it with {encoded}")


def test_the_vault_erases_no_ordinary_word_and_nothing_for_an_agent(past, library, agent):
    past.session((f"The kiln opens with {VALUE}", "It runs on postgres."))
    memory = library.remember(f"We use postgres and {VALUE}")
    assert library.vault.set("db", "postgres").copies[0] == memory.id[:8]
    assert agent.vault.set("kiln", VALUE).erased == ()
    assert texts(library.memories()) == [f"We use postgres and {VALUE}"]
    assert history(library) == ["It runs on postgres."]


def test_a_purged_fact_stays_out_of_a_log_that_is_read_later(past, library):
    fact = "the quokka service listens on 8443"
    before, after = past.log(), past.log(days=-1)
    library.purge(library.remember(fact).id)
    before.turn(f"remember: {fact}", f"Stored: {fact}.")
    after.turn(f"I checked again, and {fact}")
    past.read(before)
    assert not is_anywhere(library, "quokka")
    past.read(after)
    assert f"I checked again, and {fact}" in history(library)


def test_a_verdict_applies_to_the_redacted_text(library, agent):
    library.reject(agent.remember(f"Always open the kiln with {VALUE} at night").id)
    library.purge_text(VALUE)
    with library.workspace.read() as txn:
        wording = "Always open the kiln with [redacted] at night"
        assert txn.tables.rejections.occurs_in(wording, txn.view.project)
