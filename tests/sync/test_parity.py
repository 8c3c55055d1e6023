"""A second device, with the project at another path, recalls what the first one does."""

import re
from contextlib import ExitStack

import pytest
from support.devices import ORIGIN, code_of, sync_until_quiet
from support.distill import distill, note, pending
from support.history import faults, git, is_anywhere, messages, sql
from support.library import import_rows, message
from support.past import Past

import afterword
from afterword.distill import notes
from afterword.records import ExcerptKind
from afterword.store.history.distilled import Position
from afterword.sync import __main__ as background

INSTRUCTION = "From now on, always use pnpm in this repo, never npm."
REJECTED = "From now on, always write commit messages in French."
ERROR = "ModuleNotFoundError: No module named 'shopcore'"
QUESTION = "Should the invoice exporter use polling or webhooks for the ledger service?"
DECISION = (
    "We decided on webhooks for the invoice exporter, because the ledger service rate-limits "
    "polling to one request a minute."
)
SAID = "The staging database is wiped every Sunday night, so keep no fixtures there."
NOTE = "The staging database is wiped every Sunday night."
REPORT = (
    "I moved the refund logic into its own module and its unit tests pass now.\n\n"
    "Still to do:\n- Migrate the partial refunds to the new module"
)


@pytest.fixture
def machines(tmp_path, monkeypatch):
    """The laptop and the desk. Commands and hooks run on the one that was last passed to `use`."""
    with ExitStack() as stack:

        def machine(name, path):
            root = tmp_path / name
            (root / path).mkdir(parents=True)
            library = stack.enter_context(afterword.open(root / path, home=root / "data"))
            past = Past(library, root, root / path)
            git(past.project, "remote", "add", "origin", ORIGIN)

            def use():
                monkeypatch.setenv("HOME", str(root))
                monkeypatch.setenv("USERPROFILE", str(root))
                monkeypatch.setenv("AFTERWORD_HOME", str(root / "data"))

            past.use = use
            return past

        laptop, desk = machine("laptop", "shop"), machine("desk", "src/work/the-shop")
        laptop.use()
        yield laptop, desk


def join(laptop, desk, *, history=True):
    remote = str(laptop.home.parent / "remote")
    laptop.library.sync.init(remote, history=history)
    desk.library.sync.init(remote, code=code_of(laptop.library), history=history)


def reject(past, text):
    (excerpt,) = (x for x in past.excerpts(ExcerptKind.INSTRUCTION) if text in x.text)
    past.library.forget(excerpt.id)


def start(past):
    past.use()
    return past.start()


def injections(past):
    """Return what new sessions are given, without the ids of excerpts, which are keyed hashes."""
    past.use()
    failed = {"tool_name": "Bash", "tool_input": {"command": "pytest tests/cart"}, "error": ERROR}
    given = {
        "start": past.start(),
        "decision": past.host().ask("Why does the invoice exporter not poll the ledger service?"),
        "note": past.host().ask("My test data vanished over the weekend"),
        "failure": str(past.host().send("PostToolUseFailure", **failed)),
    }
    for excerpt in past.excerpts():
        given = {name: text.replace(excerpt.id[:8], "ID") for name, text in given.items()}
    return given


def test_both_devices_get_the_same_injections(with_model, machines):
    laptop, desk = machines
    laptop.session((SAID, "Understood, I will seed it from the script."), days=9)
    triggers = ["my test data vanished", "staging is empty after the weekend"]
    assert distill(laptop.library, note(NOTE, SAID, triggers=triggers)) == 1
    laptop.session((INSTRUCTION, "Understood."), (REJECTED, "Understood."), days=8)
    laptop.session((QUESTION, DECISION), days=7)
    fix = laptop.log(days=6)
    fix.user("Run the cart tests")
    fix.run("pytest tests/cart", ERROR)
    fix.run("PYTHONPATH=src pytest tests/cart")
    fix.reply("They pass.")
    work = laptop.log(days=1, branch="refunds")
    work.user("Move the refund logic out of the order module")
    work.result(work.use("Edit", file_path=str(laptop.project / "src" / "refunds.py")))
    work.reply(REPORT)
    laptop.read(fix, work)
    reject(laptop, "French")

    join(laptop, desk)

    assert desk.library.status().unembedded == 0
    for each in machines:
        each.switch("refunds")
    given = injections(desk)
    assert given == injections(laptop)
    assert all(x in given["start"] for x in ("pnpm", "partial refunds", "src/refunds.py"))
    assert "French" not in given["start"]
    assert "rate-limits" in given["decision"]
    assert NOTE in given["note"]
    assert "PYTHONPATH=src pytest" in given["failure"]


def test_an_instruction_that_a_model_has_passed_over_is_not_read_or_injected_again(machines):
    laptop, desk = machines
    laptop.session((INSTRUCTION, "Understood."), (QUESTION, DECISION))
    join(laptop, desk)
    assert pending(desk.library)
    assert "pnpm" in start(desk)

    assert distill(laptop.library) == 0
    sync_until_quiet(laptop.library, desk.library)

    assert not pending(desk.library)
    assert "pnpm" not in start(desk)


def test_a_position_among_messages_of_one_time_travels_and_never_goes_back(machines):
    laptop, desk = machines
    rows = [message(f"Step {n} is done.", time="2026-01-05T10:00:00+00:00") for n in range(4)]
    import_rows(laptop.library, *rows)
    join(laptop, desk)

    def record(library, index):
        with library.workspace.runtime.database.write() as tables:
            (session,) = tables.distilled.pending()
            position = Position(*tables.messages.timeline(session.number)[index])
            tables.distilled.record(session.number, position)

    record(laptop.library, 2)
    record(desk.library, 0)
    sync_until_quiet(desk.library, laptop.library)

    for each in machines:
        with each.library.workspace.runtime.database.read() as tables:
            left = notes.pending_messages(tables, *tables.distilled.pending())
        assert [x.text for x in left.values()] == ["Step 3 is done."]


def test_a_position_travels_although_its_message_was_purged(machines):
    laptop, desk = machines
    laptop.session((QUESTION, DECISION), (SAID, "Understood."))
    distill(laptop.library)
    laptop.library.purge(messages(laptop.library)[-1].id)
    join(laptop, desk)
    assert messages(desk.library)
    assert not pending(desk.library)


@pytest.mark.parametrize("how", ["set_history", "init"])
def test_a_rejection_from_before_history_was_turned_on_holds(machines, how):
    laptop, desk = machines
    laptop.session((INSTRUCTION, "Understood."), (REJECTED, "Understood."))
    reject(laptop, "French")
    join(laptop, desk, history=False)
    assert not is_anywhere(desk.library, "French")

    if how == "init":
        laptop.library.sync.init(laptop.library.status().sync.target, history=True)
    else:
        laptop.library.sync.set_history(True)
    sync_until_quiet(laptop.library, desk.library)

    assert re.findall("pnpm|French", start(desk)) == ["pnpm"]
    assert not faults(desk.library)


def test_a_rejection_without_its_text_holds_for_history_that_arrives_with_it(machines):
    laptop, desk = machines
    laptop.session((INSTRUCTION, "Understood."), (REJECTED, "Understood."))
    remote = str(laptop.home.parent / "remote")
    laptop.library.sync.init(remote, history=True)
    laptop.library.sync.set_history(False)
    reject(laptop, "French")
    join(laptop, desk, history=False)
    assert re.findall("pnpm|French", start(desk)) == ["pnpm"]


def test_what_is_private_rewound_scripted_forgotten_or_purged_is_not_injected(machines):
    laptop, desk = machines
    rule = "From now on, always use {} in this repo.".format
    log = laptop.log()
    kept = log.turn(rule("pnpm"))
    log.turn(rule("rewound"))
    script = laptop.log(entrypoint="sdk-cli")
    script.turn(rule("scripted"))
    laptop.read(log, script)
    for word in ("forgotten", "purged"):
        laptop.session(rule(word))
    laptop.session("#private " + rule("hidden"))
    join(laptop, desk)
    words = "pnpm|rewound|scripted|forgotten|purged|hidden"
    assert len(set(re.findall(f"use ({words})", start(desk)))) == 4

    laptop.use()
    log.parent = kept
    log.turn("Let us look at the cart instead.")
    laptop.read(log)
    ids = {x.text: x.id for x in messages(laptop.library)}
    laptop.library.forget(ids[rule("forgotten")])
    laptop.library.purge(ids[rule("purged")])
    sync_until_quiet(laptop.library, desk.library)

    assert re.findall(f"use ({words})", start(desk)) == ["pnpm"]
    assert not any(is_anywhere(desk.library, f"use {x}") for x in ("hidden", "purged"))


def test_a_sync_in_the_background_derives_the_excerpts(machines, monkeypatch):
    laptop, desk = machines
    join(laptop, desk)
    laptop.session((INSTRUCTION, "Understood."))
    laptop.library.sync.run()
    desk.use()
    monkeypatch.setattr("os.nice", lambda _: 0, raising=False)
    background.main()
    assert sql(desk.library, "SELECT 1 FROM excerpts WHERE kind = 'instruction'")
