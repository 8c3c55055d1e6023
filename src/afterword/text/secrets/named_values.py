"""Finds secrets that have a credential's name: in an assignment, after a flag or in a sentence."""

import re
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import NamedTuple

from afterword.text.secrets.context_words import (
    FIRST_UNSPACED,
    KINDS,
    WordRole,
    role_of,
    role_of_name,
    tokens,
)
from afterword.text.secrets.data import regex, words
from afterword.text.secrets.secret import Secret, span_of
from afterword.text.secrets.value_shapes import (
    MAX_VALUE_LENGTH,
    ValueShape,
    is_ordinary,
    is_predicate,
    shape_of,
)

_LOOK_BACK = 64
_SEED_WORDS = 12


class _Slot(IntEnum):
    """How surely the position after a name contains a literal value."""

    LITERAL = 0  # Nothing but a value can occur here.
    OPEN = 1  # So can a variable, a type or a word.
    LOOSE = 2  # The sentence may just go on.


# The minimum shape that counts as a secret, by role and then by slot.
_MIN_SHAPE = {
    WordRole.PASSWORD: (ValueShape.CODE, ValueShape.UNUSUAL, ValueShape.NUMBER),
    WordRole.SECRET: (ValueShape.UNUSUAL, ValueShape.LABEL, ValueShape.CHOSEN),
    WordRole.KEY: (ValueShape.TYPICAL, ValueShape.TYPICAL, ValueShape.TYPICAL),
}


class _Name(NamedTuple):
    text: str
    before: str
    role: WordRole

    @property
    def follows_login(self) -> bool:
        return any(
            role_of(word) in (WordRole.ACCOUNT, WordRole.LOGIN) for word in tokens(self.before)
        )


class _Value(NamedTuple):
    text: str
    shape: ValueShape
    separator: re.Match[str]
    """The text between the name and the value."""
    is_quoted: bool
    """Backticks do not count, since they also mark names."""
    ends_clause: bool
    ends_line: bool


def find(text: str, lowered: str, cues: list[str]) -> Iterator[Secret]:
    """Yield the secrets whose names contain one of the cues. `lowered` is `text` in lower case."""
    for cue in cues:
        position = lowered.find(cue)
        while position >= 0:
            resume = position + len(cue)
            for secret, end in _values_for_cue(text, position, resume):
                if secret:
                    yield secret
                # A short rejected value may contain another name. Rereading long ones is quadratic.
                if secret or end - position > MAX_VALUE_LENGTH:
                    resume = max(resume, end)
            position = lowered.find(cue, resume)


def _values_for_cue(text: str, start: int, end: int) -> Iterator[tuple[Secret | None, int]]:
    """Yield the secret, or None, and the end of each possible value of the name around a cue."""
    has_spaces = text[start] < FIRST_UNSPACED
    if has_spaces and (rest := regex("name_rest").match(text, end)):
        end = rest.end()
    before = text[max(0, start - _LOOK_BACK) : start]
    lead = regex("name_start" if has_spaces else "no_name_start").match(before[::-1])
    assert lead
    spelled = text[start - len(lead[1]) : end]
    role = role_of_name(spelled, (lead[2] or "")[::-1].lower())
    if role < WordRole.LOGIN or regex("not_a_name").fullmatch(spelled):
        return
    name = _Name(spelled, before[: len(before) - len(lead[1])], role)
    if role == WordRole.LOGIN or spelled.lower().endswith(("auth", "creds", "credentials")):
        yield from _match_login_pair(text, end)
    if role == WordRole.LOGIN and text.startswith("=", end):
        name = name._replace(role=WordRole.KEY)
    if name.role == WordRole.LOGIN or name.before.endswith(("? '", '? "')):
        return
    if role == WordRole.PASSWORD and (
        secret := _match_before_name(text, name, start - len(lead[1]), end)
    ):
        yield secret, end
    for link, slot_of in _SEPARATORS.items():
        separator = regex(link).match(text, end)
        if separator and (match := regex("value").match(text, separator.end())):
            secret = _match_passphrase(name, separator) if link != "space" else None
            secret = secret or _classify(name, separator, match, slot_of)
            yield secret, match.end()
            if secret:
                return


def _match_before_name(text: str, name: _Name, start: int, end: int) -> Secret | None:
    """Match a password before its name, as in "use ... as the password".

    One with digits is left to `unnamed_values`, for which the words nearby are enough.
    """
    if " as " not in name.before and " is " not in name.before:
        return None
    match = regex("value_first").search(text, start - len(name.before), start)
    if not match or name.text.lower() in words("ambiguous_names"):
        return None
    is_secret = shape_of(match[1]) == ValueShape.UNUSUAL and not regex("adjective").fullmatch(
        match[1]
    )
    is_noun_too = not regex("clause_end").match(text, end)
    return Secret("password", *match.span(1)) if is_secret and not is_noun_too else None


def _match_login_pair(text: str, position: int) -> Iterator[tuple[Secret | None, int]]:
    """Match the password after a user's name, as in "log in with ana / ..."."""
    match = regex("login_pair").match(text, position)
    if match and role_of(match["user"].lower()) != WordRole.PUBLIC:
        start, end = span_of(match)
        shape = shape_of(text[start:end])
        min_shape = (
            ValueShape.UNUSUAL if regex("clause_end").match(text, end) else ValueShape.CHOSEN
        )
        is_secret = shape >= min_shape and shape not in (ValueShape.NUMBER, ValueShape.HEX)
        is_secret = is_secret and ":" not in text[start:end]
        yield Secret("password", start, end) if is_secret else None, match.end()


def _match_passphrase(name: _Name, separator: re.Match[str]) -> Secret | None:
    """Match several words without quotation marks, as in a passphrase or a wallet's seed."""
    if name.role < WordRole.SECRET or name.text.lower() in words("ambiguous_names"):
        return None
    if not (phrase := regex("bare_phrase").match(separator.string, separator.end())):
        return None
    parts = phrase[0].lower().split()
    grammar = sum(part in words("filler") or part in words("predicates") for part in parts)
    if len(parts) >= _SEED_WORDS:
        is_secret = grammar < 2
    else:
        is_secret = not grammar and 2 * sum(map(is_ordinary, parts)) <= len(parts)
    return Secret(KINDS[name.role], *phrase.span()) if is_secret else None


def _classify(
    name: _Name,
    separator: re.Match[str],
    match: re.Match[str],
    slot_of: Callable[[_Name, _Value], _Slot | None],
) -> Secret | None:
    """Return the value as a secret if its shape suffices for its name and slot."""
    start, end = span_of(match)
    text = match.string[start:end]
    if not (shape := shape_of(text)) or "://" in text:
        return None
    is_quoted = match.lastgroup == "quoted" and "`" not in match[0]
    after = match.end() if match.lastgroup == "quoted" else end
    endings = (bool(regex(x).match(match.string, after)) for x in ("clause_end", "line_end"))
    value = _Value(text, shape, separator, is_quoted, *endings)
    slot = slot_of(name, value)
    if slot is None or shape < _min_shape(name, value, slot):
        return None
    if name.role != WordRole.PASSWORD and len(text) < 6:
        return None
    may_be_public = shape == ValueShape.HEX or name.before.endswith(":")
    if may_be_public and regex("public_talk").search(name.before):
        return None
    return Secret(KINDS[name.role], start, end)


def _min_shape(name: _Name, value: _Value, slot: _Slot) -> ValueShape:
    if value.shape == ValueShape.NUMBER and slot != _Slot.LITERAL and len(value.text) < 6:
        return ValueShape.LABEL
    if value.shape == ValueShape.CODE and " " in value.text:
        # A sentence is a message about the credential, except as a variable of a shell.
        is_variable = name.text.isupper() and value.separator[0] == "=" and name.role > WordRole.KEY
        return ValueShape.CODE if is_variable else ValueShape.ORDINARY
    if name.text.lower() in words("ambiguous_names"):
        if not (name.before.lower().endswith("mot de ") or name.follows_login):
            return ValueShape.UNUSUAL if slot == _Slot.LITERAL else ValueShape.CHOSEN
    elif name.role == WordRole.KEY:
        if slot == _Slot.LITERAL and name.text.isupper():
            return ValueShape.UNUSUAL if name.text.endswith("TOKEN") else ValueShape.CHOSEN
        if name.text.lower().endswith("token") and value.ends_line and len(value.text) >= 12:
            return ValueShape.LABEL if slot != _Slot.LOOSE else ValueShape.TYPICAL
        if name.follows_login:
            return ValueShape.CHOSEN
    elif name.role == WordRole.SECRET:
        if slot == _Slot.LITERAL and "=" in value.separator[0] and len(value.text) >= 16:
            return ValueShape.ORDINARY
        # A secret's name is mostly hyphenated, and its value is not.
        is_no_name = value.text.isalnum() or (value.ends_line and not name.text.isalpha())
        if slot == _Slot.OPEN and is_no_name and len(value.text) >= 8:
            return ValueShape.UNUSUAL
    return _MIN_SHAPE[name.role][slot]


def _assignment_slot(name: _Name, value: _Value) -> _Slot | None:
    separator = value.separator
    if separator["call"]:
        return (
            _Slot.OPEN if regex("setter").search(name.before + name.text + separator[0]) else None
        )
    if value.is_quoted or separator["element"]:
        return _Slot.LITERAL
    if separator[0][-1] == " " and not value.ends_clause:
        return _Slot.OPEN if name.follows_login else _Slot.LOOSE
    is_variable = name.text.isupper() and ("_" in name.text or separator[0] == "=")
    is_option = separator[0] == "=" and (name.text[0] == "-" or name.before.endswith(tuple(";?&=")))
    if (is_variable and separator[0] == "=") or is_option:
        return _Slot.LITERAL
    if is_variable and separator[0] == ": " and value.ends_line and not is_predicate(value.text):
        return _Slot.LITERAL
    # Beside a user's name, even an ordinary word is meant literally.
    is_word = regex("small_letters").fullmatch(value.text) and not is_predicate(value.text)
    is_setting = is_word and (":" in separator[0] or "-" in value.text) and value.ends_line
    return _Slot.LITERAL if is_setting and name.follows_login else _Slot.OPEN


def _sentence_slot(name: _Name, value: _Value) -> _Slot | None:
    owner = tokens(value.separator["whose"] or "")
    if owner and owner[0].isascii() and owner[0] not in words("owners") and is_ordinary(owner[0]):
        return None  # "The password manager is ..." is about something else.
    if owner and value.shape == ValueShape.HEX and name.role == WordRole.PASSWORD:
        return None
    if owner and role_of(owner[-1]) == WordRole.PUBLIC and value.shape >= ValueShape.HEX:
        return None
    if value.is_quoted:
        return _Slot.OPEN if owner else _Slot.LITERAL
    for copula, adjective in (("copula", "adjective"), ("foreign_copula", "foreign_adjective")):
        if value.separator.groupdict().get(copula) and regex(adjective).fullmatch(value.text):
            return None
    if value.shape == ValueShape.LABEL and owner and not value.ends_clause:
        return None
    return _Slot.OPEN if value.shape > ValueShape.UNUSUAL or value.ends_clause else _Slot.LOOSE


def _change_slot(name: _Name, value: _Value) -> _Slot | None:
    is_change = regex("changes").search(name.before + name.text + value.separator[0])
    return _sentence_slot(name, value) if is_change else None


def _space_slot(name: _Name, value: _Value) -> _Slot | None:
    is_flag = name.text[0] == "-"
    if value.is_quoted and (is_flag or name.text.isupper()):
        return _Slot.LITERAL
    if is_flag and regex("earlier_option").search(name.before):
        return _Slot.LITERAL
    if is_flag or regex("directive").search(name.before + name.text):
        return _Slot.OPEN
    if name.role == WordRole.PASSWORD and not regex("adjective").fullmatch(value.text):
        is_set_off = value.separator[0].strip() or regex("gives").search(name.before)
        is_given = is_set_off or not name.text.isascii() or name.follows_login
        is_word = value.shape <= ValueShape.UNUSUAL
        if value.is_quoted or (value.ends_clause and (is_given or not is_word)):
            return _Slot.OPEN
        if is_given:
            return _Slot.LOOSE
    is_row_key = name.role == WordRole.KEY and regex("uuid").fullmatch(value.text)
    return _Slot.LOOSE if value.shape > ValueShape.LABEL and not is_row_key else None


# Each pattern that may join a name to its value, and the function that classifies its slot.
_SEPARATORS: dict[str, Callable[[_Name, _Value], _Slot | None]] = {
    "assignment": _assignment_slot,
    "sentence": _sentence_slot,
    "change": _change_slot,
    "space": _space_slot,
}
