"""Finds secrets without a name, by adding up points for a value's shape and its context."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from afterword.text.secrets.context_words import KINDS, WordRole, role_of, tokens
from afterword.text.secrets.data import regex, words
from afterword.text.secrets.secret import REDACTED, Secret
from afterword.text.secrets.value_shapes import MAX_VALUE_LENGTH, ValueShape, is_ordinary, shape_of
from afterword.text.stopwords import STOP_WORDS

_MIN_POINTS = 4
_SHAPE_POINTS = {
    ValueShape.LABEL: 1,
    ValueShape.CHOSEN: 2,
    ValueShape.TYPICAL: 3,
    ValueShape.HEX: 2,
    ValueShape.SCRAMBLED: 3,
    ValueShape.COMPLEX: 4,
    ValueShape.RANDOM: 4,
}
_GENERATED = (ValueShape.HEX, ValueShape.SCRAMBLED, ValueShape.RANDOM)
_ACCOUNT_ROLES = {WordRole.ACCOUNT, WordRole.LOGIN, WordRole.SECRET, WordRole.PASSWORD}
_CHARACTERS_BEFORE, _CHARACTERS_AFTER = 120, 60
_WORDS_BEFORE, _WORDS_AFTER = 14, 7
_MAX_ID_LENGTH, _MAX_USUAL_ID_LENGTH = 44, 29
_MIN_LENGTH, _MIN_LENGTH_WITHOUT_DIGITS = 6, 20
_MAX_WORD_LOOKUPS = 32
_OFFERING_PHRASES = (["it", "s"], ["it", "is"], ["should", "be"])
_STOPS = frozenset(".。")


def may_contain_value(word: str) -> bool:
    """Whether a whitespace-delimited word may contain a secret. Used by the prefilter."""
    if word.isalpha() and len(word) < _MIN_LENGTH_WITHOUT_DIGITS:
        return False
    return len(word) >= _MIN_LENGTH and any(map(_possible_secret, regex("chunk").findall(word)))


def find(text: str, value_words: list[str]) -> Iterator[Secret]:
    """Yield the secrets in `value_words`, the words of the text that passed the prefilter."""
    for start, end in _search_spans(text, value_words):
        for chunk in regex("chunk").finditer(text, start, end):
            if candidate := _possible_secret(chunk[0]):
                offset, size, shape = candidate
                value_start = chunk.start() + offset
                if kind := _classify(text, value_start, value_start + size, shape):
                    yield Secret(kind, value_start, value_start + size)


def _search_spans(text: str, value_words: list[str]) -> Iterator[tuple[int, int]]:
    """Yield the spans to search: each word's occurrences, or for many words the whole text."""
    if len(value_words) > _MAX_WORD_LOOKUPS:
        yield 0, len(text)
        return
    for word in value_words:
        start = text.find(word)
        while start >= 0:
            end = start + len(word)
            if not (text[start - 1 : start] + text[end : end + 1]).strip():
                yield start, end
            start = text.find(word, end)


def _possible_secret(chunk: str) -> tuple[int, int, ValueShape] | None:
    """Return the offset, length and shape of the part of a chunk that could be a secret."""
    return (
        _parse_chunk(chunk) if len(chunk) <= MAX_VALUE_LENGTH else _parse_chunk.__wrapped__(chunk)
    )


@lru_cache(maxsize=4096)
def _parse_chunk(chunk: str) -> tuple[int, int, ValueShape] | None:
    chunk = chunk.rstrip(".:?")
    if chunk.startswith(("**", "__")):
        chunk = chunk.rstrip("*_")
    if "://" in chunk or not (found := regex("candidate").fullmatch(chunk)):
        return None
    value = found["value"]
    if regex("plain_value").fullmatch(value) or regex("public_value").search(
        value[:MAX_VALUE_LENGTH]
    ):
        return None
    if "/" in value and not (
        regex("base64").fullmatch(value) and shape_of(value) == ValueShape.RANDOM
    ):
        if not (pair := regex("slash_pair").fullmatch(value)):
            return None
        # Otherwise it is a path, or a branch such as fix/Winter2024.
        user, value = pair[1].lower(), pair[2]
        is_user = user in words("stock_users") or "@" in user
        if not is_user and (user in words("folders") or shape_of(value) in _GENERATED):
            return None
    shape = shape_of(value) if len(value) >= _MIN_LENGTH else ValueShape.NONE
    if shape == ValueShape.LABEL and not regex("word_and_digits").fullmatch(value):
        return None
    return (len(chunk) - len(value), len(value), shape) if shape in _SHAPE_POINTS else None


class _Context(NamedTuple):
    """Features of the text around a value."""

    before: list[str]
    after: list[str]
    pair: int
    """The points for being the second half of `user / value`."""
    is_alone: bool
    is_quoted: bool
    is_assigned: bool
    is_like_hash: bool
    """Whether it has the length of a commit id, a SHA-256 or a UUID."""

    @property
    def last(self) -> str:
        return self.before[-1] if self.before and not self.is_alone else ""


def _classify(text: str, start: int, end: int, shape: ValueShape) -> str | None:
    """Return the kind of secret that the value is, if any."""
    context = _context(text, start, end, shape)
    if not context or _is_public(context, text[start:end], shape):
        return None
    role, points = _context_points(context, shape)
    if points + _SHAPE_POINTS[shape] < _MIN_POINTS:
        return None
    return KINDS.get(role, "random token" if shape in _GENERATED else "password")


def _context(text: str, start: int, end: int, shape: ValueShape) -> _Context | None:
    """Extract a value's context. None if the adjacent text shows it to be public, or code."""
    # A name whose value is already redacted says nothing about the next value.
    left = text[max(0, start - _CHARACTERS_BEFORE) : start].rpartition(REDACTED)[2]
    right = text[end : end + _CHARACTERS_AFTER].partition("\n")[0]
    if regex("public_before").search(left) or regex("public_after").match(right):
        return None
    if shape in _GENERATED and regex("public_talk").search(left):
        return None
    before = tokens(_left_context(left))[-_WORDS_BEFORE:]
    clause = regex("next_clause").split(regex("comment").sub("is ", right, 1), 1)[0]
    after = [] if REDACTED in right else tokens(clause)[:_WORDS_AFTER]
    if shape == ValueShape.RANDOM and end - start > _MAX_ID_LENGTH:
        before, after = (
            [x for x in context_words if x not in words("things")]
            for context_words in (before, after)
        )
    return _Context(
        before,
        after,
        pair=0 if shape in (ValueShape.HEX, ValueShape.RANDOM) else _pair_points(left),
        is_alone=not regex("has_words").search(left.rpartition("\n")[2] + right),
        is_quoted=left.endswith(("'", '"')),
        is_assigned=left.rstrip("\"'").endswith("="),
        is_like_hash=shape == ValueShape.HEX and end - start in (36, 40, 64),
    )


def _is_public(context: _Context, value: str, shape: ValueShape) -> bool:
    """Whether the words just before it call the value something else, as "commit" does."""
    if shape == ValueShape.COMPLEX or context.pair:
        return False
    before = context.before
    subject = next((word for word in before[:-3:-1] if word not in ("is", ":", "=")), "")
    if _roles(before)[-1:] == [WordRole.KEY] and regex("uuid").fullmatch(value):
        return True  # "The key 1b9d..." is a database key.
    if subject in words("user_nouns") and max(_roles(before)) < WordRole.KEY:
        return True
    for word, role in zip(before[:-5:-1], _roles(before)[:-5:-1], strict=True):
        if (role and word not in words("ambiguous_names")) or word in _STOPS:
            return role == WordRole.PUBLIC
        if (shape not in _GENERATED or context.is_assigned) and word not in words("introducers"):
            break
    could_be_id = len(value.rpartition("_")[2]) <= _MAX_USUAL_ID_LENGTH or value.islower()
    is_nameless = max(_roles(before) + _roles(context.after), default=WordRole.NONE) < WordRole.KEY
    is_example = context.last == "like" or before[-2:] in (["such", "as"], ["g", "."])
    is_id = is_example or (could_be_id and _follows_noun(before))
    return shape in _GENERATED and is_nameless and is_id


def _context_points(context: _Context, shape: ValueShape) -> tuple[WordRole, int]:
    before, after, last = context.before, context.after, context.last
    roles = _roles(before)
    around = {*roles, *_roles(after)}
    named = _named_before(before, roles, shape), _named_after(context, shape)
    role, points = max(named, key=lambda each: each[1])

    if context.pair > 2 or (context.pair and (around & _ACCOUNT_ROLES or "auth" in before)):
        points = max(
            points, context.pair + (WordRole.LOGIN in around) - (shape == ValueShape.LABEL)
        )
    elif not points and shape != ValueShape.HEX:
        points = WordRole.LOGIN in around or (
            WordRole.ACCOUNT in around and shape == ValueShape.TYPICAL
        )

    is_offered = last in words("offers") or before[-2:] in _OFFERING_PHRASES
    is_offered = is_offered or (shape == ValueShape.TYPICAL and last == "with")
    reach = 1 if context.is_like_hash else 4
    if is_offered or context.is_alone or (points and last in words("introducers")):
        points += 1
    elif (
        shape == ValueShape.HEX and named[0][1] > named[1][1] and max(roles[-reach:]) < WordRole.KEY
    ):
        points -= 1  # Hashes are common in sentences and commands that mention keys.
    if last in words("places") and not context.pair and shape < ValueShape.COMPLEX:
        points -= 2
    if shape in _GENERATED and role < WordRole.KEY and not context.is_assigned:
        close_after = after[: 4 if "is" in after[:1] else 2]
        points -= WordRole.PUBLIC in (*roles[-8:], *_roles(close_after))
    return role, points


def _left_context(left: str) -> str:
    """Return the left context: this line and the one above, or an indented setting's sections."""
    above, _, line = left.rpartition("\n")
    line = regex("earlier_command").sub("", line) if "&&" in line or "|" in line else line
    if not above:
        return line
    if regex("own_line").search(line):
        headings = regex("heading_line").findall(above) if line[0] in " \t" else []
        return " ".join([*headings, line])
    return above.rstrip().rpartition("\n")[2] + (" . " if line.strip(" \t`>*-") else " ") + line


def _roles(context_words: list[str]) -> list[WordRole]:
    return list(map(role_of, context_words, ["", *context_words]))


def _pair_points(left: str) -> int:
    """Return the points for being the second half of `user / value` or `user:value`."""
    if not left.endswith(("/", ":", " ", "`", '"', "'")):
        return 0
    if not (pair := regex("pair_reversed").match(left[::-1])):
        return 0
    user = pair["user"][::-1].lower()
    if user in words("stock_users") or ("@" in user and pair["joint"]):
        return 3 if pair["joint"] else 2
    return 2 if pair["joint"] and role_of(user) != WordRole.PUBLIC else 0


def _follows_noun(before: list[str]) -> bool:
    """Whether the value follows a noun, as in "the group 00gX..." and "the base is appX..."."""
    noun = next((word for word in before[:-3:-1] if word != "is"), "")
    return _is_noun(noun) and role_of(noun) != WordRole.LOGIN


def _named_before(
    before: list[str], roles: list[WordRole], shape: ValueShape
) -> tuple[WordRole, int]:
    """Return the role and points of the nearest credential word before the value."""
    position = max(
        (index for index, role in enumerate(roles) if role >= WordRole.KEY), default=None
    )
    if position is None:
        return WordRole.NONE, 0
    between = before[position + 1 :]
    if shape in _GENERATED and WordRole.PUBLIC in roles[position:]:
        return WordRole.NONE, 0
    is_far = not _STOPS.isdisjoint(between) or len(between) > 8
    # In "the token parser", the word only says which parser.
    is_modifier = bool(between) and _is_noun(between[0])
    if shape == ValueShape.HEX and (
        is_modifier or (roles[position] == WordRole.PASSWORD and len(between) > 2)
    ):
        return WordRole.NONE, 0
    points = _role_points(roles[position], before[position], shape) - is_far - is_modifier
    return roles[position], max(0, points)


def _named_after(context: _Context, shape: ValueShape) -> tuple[WordRole, int]:
    """Return the role and points of a credential word after the value.

    As in "use this as the password", and in languages that put the name last.
    """
    after = context.after
    is_quoted = context.is_quoted and shape not in _GENERATED
    for position, role in enumerate(_roles(after)):
        if role == WordRole.PUBLIC and shape in _GENERATED:
            break
        if role >= WordRole.KEY:
            is_joined = (
                not words("joiners").isdisjoint(after[:position]) or not after[position].isascii()
            )
            is_modifier = position + 1 < len(after) and _is_noun(after[position + 1])
            points = (
                _role_points(role, after[position], shape)
                - is_modifier
                - (not is_joined and not is_quoted)
            )
            return role, max(0, points)
    return WordRole.NONE, 0


def _role_points(role: WordRole, word: str, shape: ValueShape) -> int:
    """Score how well a shape fits a role: people choose passwords, and machines generate keys."""
    if word in words("ambiguous_names"):
        return 1 if shape != ValueShape.HEX else 0
    if role == WordRole.PASSWORD or shape in _GENERATED:
        return 2
    return int(role == WordRole.SECRET or shape > ValueShape.CHOSEN)


def _is_noun(word: str) -> bool:
    lists = STOP_WORDS, words("owners"), words("introducers"), words("offers"), words("stand_ins")
    is_grammar = any(word in each for each in lists)
    return len(word) > 3 and word.isascii() and not is_grammar and is_ordinary(word)
