"""Finds and redacts secrets. The rules and word lists are in `secret_rules.toml`."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any

REDACTED = "[redacted]"

_LOOK_BACK = 64
_MAX_JUDGED = 256
_MAX_ROUNDS = 4
_SHARED_PARTS = ("key", "pass", "secret", "gl", "_", "=", "x", "z", "j", "-", ":", "ak", "ss")


@dataclass(frozen=True)
class Secret:
    """A secret value at `text[start:end]`. `kind` completes "This text holds a ..."."""

    kind: str
    start: int
    end: int


def find_secrets(text: str) -> list[Secret]:
    """Return the secrets in `text`, sorted and not overlapping."""
    found = _merge(_scan(text))
    if not found:
        return found
    # Redacting changes what stands beside the rest, which can uncover another secret.
    for _ in range(_MAX_ROUNDS):
        uncovered = _scan(_replace(text, found))
        if not uncovered:
            return found
        found = _merge([*found, *_map_back(uncovered, found)])
    # Only contrived text keeps uncovering more. Giving it all up keeps the time linear.
    return [Secret(found[0].kind, 0, len(text))]


def redact(text: str) -> str:
    """Replace each secret with "[redacted]". The result holds no secret that can be found."""
    return _replace(text, find_secrets(text))


def _replace(text: str, secrets: list[Secret]) -> str:
    kept = []
    position = 0
    for secret in secrets:
        kept.append(text[position : secret.start])
        position = secret.end
    return REDACTED.join([*kept, text[position:]])


def _merge(secrets: list[Secret]) -> list[Secret]:
    """Join overlaps. Of those that start together, the earlier rule gives the kind."""
    merged: list[Secret] = []
    for secret in sorted(secrets, key=lambda secret: secret.start):
        if merged and secret.start < merged[-1].end:
            last = merged[-1]
            merged[-1] = Secret(last.kind, last.start, max(last.end, secret.end))
        else:
            merged.append(secret)
    return merged


def _map_back(secrets: list[Secret], replaced: list[Secret]) -> Iterator[Secret]:
    """Move spans of the redacted text to the original; one that touches a mark takes all of it."""
    shifts = [0, *accumulate(old.end - old.start - len(REDACTED) for old in replaced)]
    mark_ends = [old.end - shift for old, shift in zip(replaced, shifts[1:], strict=True)]

    def origin(position: int) -> tuple[int, int]:
        index = bisect_right(mark_ends, position)
        moved = position + shifts[index]
        if index < len(replaced) and moved >= replaced[index].start:
            return replaced[index].start, replaced[index].end
        return moved, moved + 1

    for secret in secrets:
        yield Secret(secret.kind, origin(secret.start)[0], origin(secret.end - 1)[1])


def _scan(text: str) -> list[Secret]:
    # U+0130 is the one character whose lower case is longer, which would shift every offset.
    folded = text.replace("\u0130", "i").lower()
    found: list[Secret] = []
    for cue in _cues_in(folded):
        for rule in _rules()[cue]:
            found += _apply(rule, text, folded, cue)
    if _regex("long_number").search(text):
        for rule in _data()["number"]:
            matches = _compile(rule["pattern"]).finditer(text)
            found += filter(None, (_judge(rule, match) for match in matches))
    return found


def _apply(rule: dict[str, Any], text: str, folded: str, cue: str) -> Iterator[Secret]:
    """Try the rule only where its cue stands, which costs far less than a search."""
    pattern = _compile(rule["pattern"])
    position = folded.find(cue)
    while position >= 0:
        resume = position + 1
        if match := pattern.match(text, position):
            if secret := _judge(rule, match):
                yield secret
            # A short rejected value may hold another cue; rereading long ones would be quadratic.
            if secret or match.end() - position > _MAX_JUDGED:
                resume = match.end()
        position = folded.find(cue, resume)


def _judge(rule: dict[str, Any], match: re.Match[str]) -> Secret | None:
    text, cue_at = match.string, match.start()
    window = max(0, cue_at - _LOOK_BACK)
    if "after" in rule and not _compile(rule["after"]).search(text, window, cue_at):
        return None
    if "not_after" in rule and _compile(rule["not_after"]).search(text, window, cue_at):
        return None
    start, end = match.span(match.lastindex or 0)
    value = text[start:end]
    if match.lastgroup == "bare":
        value = value.rstrip(".,;:)]}>")
    check = rule.get("quoted_check") if match.lastgroup == "quoted" else None
    if not value or not _CHECKS[check or rule.get("check", "filled")](value[:_MAX_JUDGED]):
        return None
    return Secret(rule["kind"], start, start + len(value))


@cache
def _data() -> dict[str, Any]:
    import tomllib  # Takes milliseconds, which a command that scans nothing need not pay.

    return tomllib.loads(Path(__file__).with_name("secret_rules.toml").read_text(encoding="utf-8"))


def _cues_in(folded: str) -> list[str]:
    """In the order of the rules. Most of a scan's time goes here."""
    # Searching is much quicker in a text that has one byte a character.
    is_ascii = folded.isascii()
    narrow = folded if is_ascii else folded.encode("ascii", "replace").decode()
    found = []
    for shared, cues in _cue_groups(is_ascii):
        searched = narrow if shared.isascii() else folded
        if shared in searched:
            found += [cue for cue in cues if cue in searched]
    return sorted(found, key=_cue_order().__getitem__) if found else found


@cache
def _rules() -> dict[str, list[dict[str, Any]]]:
    rules: dict[str, list[dict[str, Any]]] = {}
    for rule in _data()["rule"]:
        for cue in rule["cues"]:
            rules.setdefault(cue, []).append(rule)
    return rules


@cache
def _cue_order() -> dict[str, int]:
    return {cue: place for place, cue in enumerate(_rules())}


@cache
def _cue_groups(ascii_only: bool) -> list[tuple[str, list[str]]]:
    """The cues by a part that they share, so that one search rules out many."""
    groups: dict[str, list[str]] = {}
    for cue in _rules():
        if cue.isascii():
            shared = next((part for part in _SHARED_PARTS if part in cue), "")
            groups.setdefault(shared, []).append(cue)
        elif not ascii_only:
            groups.setdefault(max(cue), []).append(cue)
    return list(groups.items())


@cache
def _compile(pattern: str) -> re.Pattern[str]:
    for name, part in _data()["parts"].items():
        pattern = pattern.replace(f"<<{name}>>", part)
    # With ASCII classes a Han character is a word boundary.
    return re.compile(pattern, re.ASCII | re.VERBOSE)


def _regex(name: str) -> re.Pattern[str]:
    return _compile(_data()["shapes"][name])


@cache
def _words(name: str) -> frozenset[str]:
    return frozenset(_data()["words"][name].split())


def _split(value: str) -> list[str]:
    return [word.lower() for word in _regex("word").findall(value)]


def _is_filled(value: str) -> bool:
    """Whether something in a provider's format is more than a blank to fill in."""
    return not _regex("blank").search(value)


def _is_literal(value: str) -> bool:
    """Whether a value, in a place where only a literal can stand, is a real one."""
    if len(value) < 4 or not value.isascii() or _regex("reference").search(value):
        return False
    words = _split(value)
    if " " in value:
        return bool(_regex("passphrase").fullmatch(value)) and _words("filler").isdisjoint(words)
    if _regex("name").fullmatch(value):
        return _words("nouns").isdisjoint(words) and not _words("filler").issuperset(words)
    return _is_filled(value) and any(character.isalnum() for character in value)


def _is_password(value: str) -> bool:
    """Whether a value, where a word or an expression could also stand, looks like a password."""
    core = value.strip("*_").rstrip("!?")
    if len(core) < 6 or " " in core or _regex("expression").search(core):
        return False
    if not _is_literal(value) or _regex("term").fullmatch(core):
        return False
    if _regex("identifier").fullmatch(core) and not _words("nouns").isdisjoint(_split(core)):
        return False
    return bool(_regex("not_a_word").search(core)) or _is_random(core)


def _is_token(value: str) -> bool:
    """Whether a value could be a credential issued by a machine, given a name that says so."""
    if len(value) < 8 or not _is_password(value):
        return False
    return any(character.isalpha() for character in value)


def _is_random(value: str) -> bool:
    """Whether a value has a long run that splits into pieces too short to be words."""
    for run in _regex("run").findall(value):
        pieces = _regex("piece").findall(run)
        if len(pieces) >= 4 and len(run) / len(pieces) < 3.6:
            return _is_filled(value)
        if _regex("hex").fullmatch(run):
            return _is_filled(value)
    return False


def _is_opaque(value: str) -> bool:
    return _is_token(value) and _is_random(value)


def _is_basic_credentials(value: str) -> bool:
    import binascii

    try:
        decoded = binascii.a2b_base64(value + "==").decode("utf-8")
    except (binascii.Error, UnicodeDecodeError):
        return False
    return ":" in decoded and decoded.isprintable()


def _is_card(value: str) -> bool:
    digits = value.replace(" ", "").replace("-", "")
    if digits in _words("test_cards") or not _regex("issuer").fullmatch(digits):
        return False
    doubled = sum(sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (doubled + sum(map(int, digits[::-2]))) % 10 == 0


def _is_identity_number(value: str) -> bool:
    from datetime import date

    try:
        date(int(value[6:10]), int(value[10:12]), int(value[12:14]))
    except ValueError:
        return False
    # ISO 7064 MOD 11-2.
    digits = [10 if digit in "Xx" else int(digit) for digit in reversed(value)]
    return sum(digit << place for place, digit in enumerate(digits)) % 11 == 1


_CHECKS: dict[str, Callable[[str], bool]] = {
    "none": bool,
    "filled": _is_filled,
    "literal": _is_literal,
    "password": _is_password,
    "token": _is_token,
    "random": _is_random,
    "opaque": _is_opaque,
    "basic": _is_basic_credentials,
    "card": _is_card,
    "identity": _is_identity_number,
}
