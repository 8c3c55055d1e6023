"""Importer for claude-mem's database and its JSON export."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from afterword.errors import InvalidInput
from afterword.importers import parsing
from afterword.importers.items import Format, ImportIssue, Item, ParsedRow
from afterword.importers.parsing import Fields, as_text, normalize_fields
from afterword.store.external import sqlite_import
from afterword.text.prompt_directives import is_private

_DATABASE = "claude-mem.db"
_TABLES = {
    "sessions": "sdk_sessions",
    "observations": "observations",
    "summaries": "session_summaries",
    "prompts": "user_prompts",
}
_KINDS = {
    "decision": "decision",
    "bugfix": "failure",
    **dict.fromkeys(("feature", "refactor", "change"), "progress"),
}
_SUMMARY_PARTS = ("Request", "Investigated", "Learned", "Completed", "Next steps", "Notes")

_MEDIA_PLACEHOLDER = "[media prompt]"
_FOLDER_VARIABLE = "CLAUDE_MEM_DATA_DIR"
_SENSITIVE = "it waits for review, since claude-mem marked it as sensitive"

_PositionedRecord = tuple[str, Fields] | ImportIssue


def _is_database(path: Path) -> bool:
    file = _database_path(path)
    has_tables = sqlite_import.is_database(file) and {
        "observations",
        "sdk_sessions",
    } <= sqlite_import.tables(file)
    return has_tables or (file.name == _DATABASE and file.is_file())


def _database_path(path: Path) -> Path:
    return path / _DATABASE if path.is_dir() else path


def _read_database(path: Path) -> Iterator[Item]:
    if "observations" not in (tables := sqlite_import.tables(file := _database_path(path))):
        raise InvalidInput(f"{path} has no table of observations. Name claude-mem's database.")

    def rows(table: str) -> Iterator[_PositionedRecord]:
        for number, row in enumerate(sqlite_import.rows(file, table), 1):
            yield f"{table} {as_text(row.get('id')) or number}", normalize_fields(row)

    lists = {name: rows(table) for name, table in _TABLES.items() if table in tables}
    return _items(lists, by_project=True)


def _is_export(path: Path) -> bool:
    start = parsing.read_head(path)
    keys = parsing.json_keys(start)
    has_keys = bool(keys & {"memorysessionid", "sdksessionid", "narrative", "summaries"})
    return start.startswith("{") and "observations" in keys and has_keys


def _read_export(path: Path) -> Iterator[Item]:
    top = normalize_fields(parsing.read_json(path))
    if "observations" not in top:
        raise InvalidInput(f"{path} has no list of observations. Export it again.")
    lists = {
        name: list(parsing.json_records(top.get(name, []), f"{name} entry")) for name in _TABLES
    }
    names = (
        _project(x[1]) for each in lists.values() for x in each if not isinstance(x, ImportIssue)
    )
    return _items(lists, by_project=parsing.spans_projects(names))


def _items(lists: Mapping[str, Iterable[_PositionedRecord]], *, by_project: bool) -> Iterator[Item]:
    """Convert claude-mem's records to memories and messages. Sessions must come first."""
    sessions: dict[str, Fields] = {}
    for name, records in lists.items():
        for each in records:
            if isinstance(each, ImportIssue):
                yield each
                continue
            position, record = each
            session_id = as_text(record.get("contentsessionid") or record.get("claudesessionid"))
            if name == "sessions":
                sessions[session_id] = record
                continue
            session = sessions.get(session_id, {}) if session_id else {}
            project = _project(record) or _project(session) if by_project else None
            time = record.get("createdatepoch") or record.get("createdat")
            if name != "prompts":
                yield from _memory(position, name, record, time, project)
            elif is_private(as_text(record.get("prompttext"))):
                yield ImportIssue(position, "the prompt is marked #private")
            elif as_text(record.get("prompttext")) == _MEDIA_PLACEHOLDER:
                yield ImportIssue(position, "the prompt has no text")
            elif by_project and project is None:
                yield ImportIssue(position, "the prompt's session, and so its project, is unknown")
            else:
                row = {"role": "user", "session": session_id, "host": "claude-mem"}
                content = {
                    "text": record.get("prompttext"),
                    "time": time or session.get("startedat"),
                }
                yield ParsedRow(position, row | content, project=project)


def _memory(
    position: str, table: str, record: Fields, time: object, project: str | None
) -> Iterator[Item]:
    title, kind = record.get("title"), _KINDS.get(as_text(record.get("type")).lower())
    if table == "summaries":
        parts = ((x, as_text(record.get(x.lower().replace(" ", "")))) for x in _SUMMARY_PARTS)
        text = "\n".join(f"{part}: {value}" for part, value in parts if value)
        title, kind = as_text(record.get("request"))[:200], "progress"
    else:
        prose = (as_text(record.get(name)) for name in ("subtitle", "narrative", "text"))
        facts = (f"- {fact}" for fact in parsing.json_list(record.get("facts")))
        text = "\n".join(filter(None, (*prose, *facts))) or as_text(title)
        text = parsing.with_files(text, parsing.json_list(record.get("filesmodified")))
    if not text:
        yield ImportIssue(position, "the record is empty")
        return
    ref = f"claude-mem:{table}:{as_text(record.get('id'))}"
    row = {"id": ref, "ref": ref, "text": text, "trust": "agent", "kind": kind, "created": time}
    tags = parsing.json_list(record.get("concepts"))
    if as_text(record.get("type")).lower() == "sensitive":
        row["trust"], tags = "pending", ["sensitive", *tags]
        yield ImportIssue(position, _SENSITIVE, "altered")
    yield from parsing.memory_items(position, row, title=title, tags=tags, project=project)


def _project(record: Fields) -> str | None:
    return as_text(record.get("mergedintoproject") or record.get("project")) or None


def _default_paths() -> list[Path]:
    """Return the possible database paths.

    An environment variable, or the setting of the same name, overrides the default folder.
    """
    default = Path.home() / ".claude-mem"
    folders = parsing.env_path(_FOLDER_VARIABLE)
    with suppress(InvalidInput, RuntimeError):
        settings = normalize_fields(parsing.read_json(default / "settings.json"))
        if configured := as_text(
            (settings | normalize_fields(settings.get("env"))).get("claudememdatadir")
        ):
            folders.append(Path(configured).expanduser())
    return [folder / _DATABASE for folder in (*folders, default)]


DATABASE = Format(
    "claude-mem database",
    _is_database,
    lambda path, _: _read_database(path),
    _default_paths,
    name="claude-mem",
    order=50,
)
EXPORT = Format(
    "claude-mem export",
    _is_export,
    lambda path, _: _read_export(path),
    name="claude-mem-json",
    order=51,
)
