"""The health checks of `afterword doctor`, which test each layer by using it."""

import os
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from afterword.api.check_result import Check
from afterword.api.status import model_status, sync_status, tencentdb_status
from afterword.api.vault import Vault
from afterword.errors import (
    InvalidInput,
    LibraryDamaged,
    LibraryError,
    LibraryMissing,
    LibraryTooNew,
    UnsafePath,
)
from afterword.maintenance import verify
from afterword.memory.pin_budget import pin_usage
from afterword.memory.review import count_waiting
from afterword.notify.delivery import with_expiry_applied
from afterword.projects.sources import WITHHELD_REMEDY
from afterword.recall.embedding_backlog import EmbeddingBacklog
from afterword.recall.sources import portable
from afterword.records import local_day
from afterword.runtime.workspace import Workspace
from afterword.store.reindex import Reindexer
from afterword.store.snapshots import BACKUP, DAMAGED, REPLACED, Snapshots
from afterword.store.tables import QueryTimeout, Tables
from afterword.text.plurals import counted

QUICK_SECONDS = 0.4
"""The timeout of each quick check of the whole library. An engine serves no turn meanwhile."""

_OVERDUE_SECONDS = 3600
_FULL_CHECK_REMEDY = "The person can run `afterword doctor`, which checks it in full."
# A failure in one of these would only be repeated by the later checks.
_PREREQUISITES = ("key", "integrity", "revisions", "ledger", "indexes")

_MAX_NAMED = 5
_MAX_QUICK_MEMORIES = 500


def run_checks(workspace: Workspace, *, quick: bool = False) -> list[Check]:
    """Run every check. With `quick`, long checks are cut short and reported as incomplete."""
    try:
        workspace.runtime.layers()
    except InvalidInput as error:
        return [Check.of_error("settings", error)]
    return _CheckRunner(workspace, quick).run()


class _CheckRunner:
    def __init__(self, workspace: Workspace, quick: bool) -> None:
        self._workspace = workspace
        self._runtime = workspace.runtime
        self._quick = quick
        self._is_damaged = False
        self._blocker: tuple[str, str] | None = None
        """Why the library cannot be checked further, and the remedy."""

    def run(self) -> list[Check]:
        steps = {
            "key": self._check_key,
            "integrity": self._check_integrity,
            "revisions": self._check_revisions,
            "ledger": self._check_ledger,
            "indexes": self._check_indexes,
            "model": self._check_model,
            "vault": self._check_vault,
            "budgets": self._check_budgets,
            "queue": self._check_queue,
            "portable": self._check_portable,
            "sync": self._check_sync,
            "last backup": self._check_last_backup,
        }
        checks = [Check("settings", "ok", f"{self._runtime.locations.settings} is valid.")]
        for name, step in steps.items():
            try:
                if self._blocker and name not in ("model", "last backup"):
                    check = Check(name, "not connected", *self._blocker, complete=False)
                else:
                    check = step(name)
            except LibraryError as error:
                check = Check.of_error(name, error)
            except QueryTimeout:
                detail = f"Left unfinished after {QUICK_SECONDS:g} s, with no fault found so far."
                check = Check(name, "timeout", detail, _FULL_CHECK_REMEDY, complete=False)
            if name in _PREREQUISITES and not check.is_healthy:
                self._blocker = ("Not checked.", f"Mend the fault under {name} first.")
                # Indexes can be rebuilt without restoring a backup.
                self._is_damaged = check.state == "corrupt" and name != "indexes"
            checks.append(check)
        return checks if self._blocker else checks + self._check_tencentdb()

    def _check_tencentdb(self) -> list[Check]:
        try:
            files = tencentdb_status(self._workspace, thorough=not self._quick)
        except LibraryError as error:
            return [Check.of_error("legacy", error)]
        return [Check.of_message("legacy", each.state, each.detail) for each in files]

    @contextmanager
    def _read(self) -> Iterator[Tables]:
        seconds = QUICK_SECONDS if self._quick else None
        with self._runtime.database.read() as tables, tables.timeout(seconds):
            yield tables

    def _check_key(self, name: str) -> Check:
        key = self._runtime.locations.key
        try:
            exists = self._runtime.database.exists()
        except (LibraryDamaged, LibraryMissing, LibraryTooNew):
            detail, remedy = "It could not be tried.", "Mend the fault under integrity first."
            return Check(name, "not connected", detail, remedy, complete=False)
        if not exists:
            self._blocker = ("There is no library yet.", "The first write creates it.")
            return Check(name, "not connected", *self._blocker)
        if os.name == "posix" and key.stat().st_mode & 0o077:
            raise UnsafePath(f"Other users may read {key}. Give it mode 600 with chmod.")
        return Check(name, "ok", f"{key} opens the library.")

    def _check_integrity(self, name: str) -> Check:
        verify.verify_file(self._runtime.database, QUICK_SECONDS if self._quick else None)
        if failure := self._runtime.database.read_only_reason():
            raise LibraryError(failure)
        return Check(name, "ok", f"{self._runtime.locations.library}: every page reads back.")

    def _check_revisions(self, name: str) -> Check:
        with self._read() as tables:
            verify.verify_revision_log(tables)
        return Check(name, "ok", "The hash chain holds.")

    def _check_ledger(self, name: str) -> Check:
        with self._read() as tables:
            verify.verify_ledger(tables)
            for raw in tables.evidence.raw():
                for _ in tables.evidence.content(raw):
                    pass
            gaps = len(tables.evidence.gaps())
        listed = f" `afterword gaps` lists {counted(gaps, 'gap')}." if gaps > 0 else ""
        return Check(name, "ok", f"The hash chain holds.{listed}")

    def _check_indexes(self, name: str) -> Check:
        embedder = self._runtime.embedder()
        with self._read() as tables:
            part = verify.first_difference(tables, embedder, embed=not self._quick)
            is_current = Reindexer(tables).is_current()
        if part:
            detail = f"The {part} differ from what they are derived from."
            return Check(name, "corrupt", detail, "The person can run `afterword doctor --fix`.")
        left_out = " Embedding a sample again was left out." if self._quick and embedder else ""
        detail = f"Heads, terms, mentions, sizes and vectors match their sources.{left_out}"
        if not is_current:
            detail = (
                "Heads and vectors match their sources. Terms, mentions and sizes were not "
                f"compared, since another release's rules made some of them.{left_out}"
            )
        return Check(name, "ok", detail)

    def _check_model(self, name: str) -> Check:
        status, embedder = model_status(self._runtime), self._runtime.embedder()
        if embedder is None:
            return Check(name, status.state, status.detail, status.remedy)
        if not verify.model_responds(embedder):
            if embedder.last_error is None:
                return Check(name, "timeout", "It is still loading.", "Ask again.", complete=False)
            remedy = "The person can run `afterword model install` again."
            return Check(name, "timeout" if self._quick else "corrupt", embedder.last_error, remedy)
        detail = f"{status.name} answers."
        if self._blocker is None:
            with self._read() as tables:
                if backlog := EmbeddingBacklog(embedder).size(tables):
                    waiting = counted(backlog, "record has", "records have")
                    detail += f" {waiting} no vector of it yet."
                    return Check(name, "ok", detail, "`afterword model install` adds them.")
        return Check(name, "ok", detail)

    def _check_vault(self, name: str) -> Check:
        try:
            entries = Vault(self._workspace).check()
        except LibraryDamaged:
            if not self._workspace.caller.is_agent:
                raise
            # The vault serves every project, and the error names the entry.
            return Check(name, "corrupt", "An entry cannot be decrypted.", _FULL_CHECK_REMEDY)
        detail = f"{counted(entries, 'entry decrypts', 'entries decrypt')}."
        return Check(name, "ok", detail if entries else "It is empty.")

    def _check_budgets(self, name: str) -> Check:
        with self._workspace.read_unchecked() as txn:
            usage = pin_usage(txn)
        detail = f"Pinned memories and rules take {usage.used:,} of {usage.limit:,} bytes here."
        if usage.used <= usage.limit:
            return Check(name, "ok", detail)
        remedy = "Unpin or shorten some, or raise the setting pinned_bytes."
        return Check(name, "incompatible", f"{detail} Not all are injected in full.", remedy)

    def _check_queue(self, name: str) -> Check:
        with self._workspace.read_unchecked() as txn:
            pending = count_waiting(txn)
            messages = filter(None, map(with_expiry_applied, txn.tables.outbox.messages()))
        unsent = [x for x in messages if x.state in ("waiting", "unknown")]
        detail = (
            f"{counted(pending, 'proposal waits', 'proposals wait')} for review here, and "
            f"{counted(len(unsent), 'chat message is', 'chat messages are')} unsent."
        )
        if any(x.state == "unknown" or time.time() - x.created > _OVERDUE_SECONDS for x in unsent):
            remedy = "`afterword notify --flush` retries them, and says what is in the way."
            return Check(name, "timeout", detail, remedy)
        return Check(name, "ok", detail, "Decide with `afterword review`." if pending else None)

    def _check_portable(self, name: str) -> Check:
        return check_portable(self._workspace, name, quick=self._quick)

    def _check_sync(self, name: str) -> Check:
        with self._read() as tables:
            status = sync_status(tables)
        if status is None:
            remedy = "For a second device, the person can run `afterword sync init TARGET`."
            return Check(name, "not connected", "It is not set up.", remedy)
        if status.failure:
            return Check(name, "timeout", f"{status.summary} The last try failed.", status.failure)
        if status.warning:
            return Check.of_message(name, "timeout", status.warning)
        return Check(name, "ok", status.summary)

    def _check_last_backup(self, name: str) -> Check:
        return check_last_backup(self._workspace, name, is_damaged=self._is_damaged)


def check_last_backup(workspace: Workspace, name: str, *, is_damaged: bool) -> Check:
    """Check for a backup, or offer the newest copy if damaged. An agent is shown no paths."""
    known = Snapshots(workspace.runtime.locations).all()
    copies = [x for x in known if x.kind not in (REPLACED, DAMAGED)]
    newest = next((x for x in copies if x.size is not None), None)
    if is_damaged and newest:
        command = "--list" if workspace.caller.is_agent else f"--restore {shlex.quote(newest.path)}"
        detail = f"The newest copy ({newest.kind}) is from {local_day(newest.time)}."
        return Check(name, "ok", detail, f"To go back to it, run `afterword backup {command}`.")
    snapshot = next((x for x in copies if x.kind != BACKUP), None)
    snapshot_note = f" The latest snapshot is from {local_day(snapshot.time)}." if snapshot else ""
    if backup := next((x for x in copies if x.kind == BACKUP), None):
        where = "" if workspace.caller.is_agent else f", as {backup.path}"
        return Check(name, "ok", f"Made on {local_day(backup.time)}{where}.{snapshot_note}")
    remedy = (
        "Run `afterword backup FILE` with a file on another disk, and keep the code from "
        "`afterword key export` apart from it."
    )
    return Check(name, "not connected", f"No backup is known here.{snapshot_note}", remedy)


def check_portable(workspace: Workspace, name: str, *, quick: bool) -> Check:
    """Verify the portable repositories that are bound to this project."""
    with workspace.read_unchecked() as txn:
        folders = [Path(x.path) for x in txn.tables.passages.sources(txn.view)]
    roots = list(filter(portable.is_repository, folders))
    if not roots:
        return Check(name, "ok", "No portable repository is bound here.")
    size = sum(len(portable.memory_folders(root)) for root in roots)
    if quick and size > _MAX_QUICK_MEMORIES:
        remedy = "The person can run `afterword source list`, which verifies them all."
        return Check(name, "timeout", "Left out, for their number.", remedy, complete=False)
    failures = [f"{root}: {each}" for root in roots for each in portable.withheld(root)]
    if not failures:
        return Check(name, "ok", f"{counted(size, 'memory', 'memories')} verified.")
    # The names of stray files are untrusted text, which an agent does not need.
    named = [] if workspace.caller.is_agent else failures[:_MAX_NAMED]
    detail = "; ".join([f"{len(failures):,} withheld, as `afterword source list` shows", *named])
    return Check(name, "corrupt", f"{detail}.", WITHHELD_REMEDY)
