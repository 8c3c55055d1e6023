"""What the person is told about the team's memory. These lines are never shown to the model."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from afterword.errors import AfterwordError
from afterword.memory.read_transaction import ReadTransaction
from afterword.projects.portable.discovery import FoundRepository, bind_command, discover
from afterword.recall.sources.portable_selection import team_rules
from afterword.recall.sources.portable_versions import Version, divergences
from afterword.recall.sources.wiki import portable_sources
from afterword.runtime.workspace import Workspace
from afterword.store.published import StoredLineage
from afterword.text.escaping import quoted
from afterword.text.plurals import counted
from afterword.text.secrets import redact
from afterword.text.titles import starts_with_title, truncate

_RULE_CHARACTERS = 400
_TITLE_CHARACTERS = 80


class TeamNotice(NamedTuple):
    """One line for the person."""

    text: str
    key: tuple[str | None, ...]
    """Identifies it in the flags of what was shown."""
    is_open: bool = False
    """Whether it waits for the person, so that `status` repeats it."""


def due_notices(workspace: Workspace, *, repeat_open: bool = False) -> list[TeamNotice]:
    """Return the notices that the person has not seen. A failure gives none."""
    with suppress(AfterwordError):
        if not workspace.settings().recalls:
            return []
        offers = [each for each in discover(workspace) if not each.is_declined]
        _refresh(workspace)
        with workspace.read_unchecked() as txn:
            notices = [*map(_offer, offers), *_rules(txn), *_own_changes(txn), *_forks(txn)]
            project, flags = txn.view.project, txn.tables.flags
            return [
                x for x in notices if (repeat_open and x.is_open) or not flags.has(project, *x.key)
            ]
    return []


def record_shown(workspace: Workspace, notices: Iterable[TeamNotice]) -> None:
    """Record that the notices were shown. If that fails, they are shown again."""
    if (notices := list(notices)) and workspace.runtime.database.exists():
        with suppress(AfterwordError), workspace.write_settings() as (tables, project):
            for each in notices:
                tables.flags.add(project, *each.key)


def _refresh(workspace: Workspace) -> None:
    # In a host, the recall at the session's start has just done this.
    if workspace.runtime.mode == "cli":
        with workspace.read_unchecked() as txn:
            sources = portable_sources(txn.tables, txn.view)
        for source in sources:
            workspace.runtime.wiki.refresh(source)


def _offer(found: FoundRepository) -> TeamNotice:
    count = counted(found.memories, "memory", "memories")
    text = (
        f"Your team has published {count} in {quoted(found.relative_path)}. None is read until "
        f"you agree: {found.command}"
    )
    return TeamNotice(text, ("offered", found.relative_path), is_open=True)


def _rules(txn: ReadTransaction) -> Iterator[TeamNotice]:
    for rule in team_rules(txn.tables, txn.view):
        words = quoted(truncate(redact(rule.text), _RULE_CHARACTERS))
        # The model reads the title too.
        if not starts_with_title(rule.text, rule.title):
            words = f"{quoted(redact(rule.title))}: {words}"
        text = f"A new or changed rule of the team [{txn.short_id(rule)}]: {words}"
        if len(rule.text) > _RULE_CHARACTERS:
            text += f" To read all of it: afterword show {txn.short_id(rule)}"
        # With the date, a return to an earlier text is news too.
        key = "told rule", rule.name, rule.title, rule.text, rule.time.isoformat()
        yield TeamNotice(text, key)


def _own_changes(txn: ReadTransaction) -> Iterator[TeamNotice]:
    for memory, version, lineage in divergences(txn.tables, txn.view):
        if not memory.is_active or _is_forked(lineage):
            continue
        name = (
            f"[{txn.short_id(memory)}] {quoted(truncate(redact(memory.title), _TITLE_CHARACTERS))}"
        )
        settle, key = f"afterword portable settle {lineage.name[:8]}", lineage.heads
        if version is Version.COMPETING:
            text = f"You and a teammate both changed {name}. To choose: {settle}"
            yield TeamNotice(text, ("told competing", *key), is_open=True)
            continue
        is_revoked = not any(x.fingerprint for x in lineage.revisions if x.is_head)
        text = (
            f"A teammate {'revoked' if is_revoked else 'corrected'} {name}, so your version is no "
            f"longer recalled. To compare them, or keep yours: {settle}"
        )
        if not (is_revoked or lineage.is_bound):
            text += f"\nTo recall theirs: {bind_command(lineage.folder)}"
        yield TeamNotice(text, ("told outdated", *key))


def _forks(txn: ReadTransaction) -> Iterator[TeamNotice]:
    for lineage in filter(_is_forked, txn.tables.published.corrected(txn.view)):
        text = (
            "A memory of the team has competing corrections. To choose one: "
            f"afterword portable settle {lineage.name[:8]}"
        )
        yield TeamNotice(text, ("told fork", *lineage.heads), is_open=True)


def _is_forked(lineage: StoredLineage) -> bool:
    return len({x.fingerprint for x in lineage.revisions if x.is_head}) > 1
