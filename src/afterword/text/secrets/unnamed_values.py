"""Values without a name: their shape and the words around them each give points."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from afterword.text.secrets.context_words import KINDS, Role, role_of, tokens
from afterword.text.secrets.data import regex, words
from afterword.text.secrets.secret import REDACTED, Secret
from afterword.text.secrets.value_shapes import MAX_JUDGED, Shape, is_ordinary, shape_of
from afterword.text.stopwords import STOP_WORDS

_ENOUGH = 4
_SHAPE_POINTS = {
    Shape.LABEL: 1,
    Shape.CHOSEN: 2,
    Shape.TYPICAL: 3,
    Shape.HEX: 2,
    Shape.SCRAMBLED: 3,
    Shape.COMPLEX: 4,
    Shape.RANDOM: 4,
}
_MACHINE_MADE = (Shape.HEX, Shape.SCRAMBLED, Shape.RANDOM)
_OF_ACCOUNTS = {Role.ACCOUNT, Role.LOGIN, Role.SECRET, Role.PASSWORD}
_CHARACTERS_BEFORE, _CHARACTERS_AFTER = 120, 60
_WORDS_BEFORE, _WORDS_AFTER = 14, 7
_LONGEST_ID, _LONGEST_USUAL_ID = 44, 29
_SHORTEST, _SHORTEST_WITHOUT_DIGITS = 6, 20
_FEW = 32
_OFFERING_PHRASES = (["it", "s"], ["it", "is"], ["should", "be"])
_STOPS = frozenset(".。")


def may_hold_value(word: str) -> bool:
    if word.isalpha() and len(word) < _SHORTEST_WITHOUT_DIGITS:
        return False
    return len(word) >= _SHORTEST and any(map(_candidate, regex("chunk").findall(word)))


def find(text: str, valued: list[str]) -> Iterator[Secret]:
    """`valued` are the words of the text that may hold a value."""
    for start, end in _places(text, valued):
        for chunk in regex("chunk").finditer(text, start, end):
            if candidate := _candidate(chunk[0]):
                offset, size, shape = candidate
                at = chunk.start() + offset
                if kind := _judge(text, at, at + size, shape):
                    yield Secret(kind, at, at + size)


def _places(text: str, valued: list[str]) -> Iterator[tuple[int, int]]:
    """A few words are quicker to look up one by one, and many in one pass."""
    if len(valued) > _FEW:
        yield 0, len(text)
        return
    for word in valued:
        start = text.find(word)
        while start >= 0:
            end = start + len(word)
            if not (text[start - 1 : start] + text[end : end + 1]).strip():
                yield start, end
            start = text.find(word, end)


def _candidate(chunk: str) -> tuple[int, int, Shape] | None:
    """The offset, length and shape of the part of a chunk that could be a secret."""
    return _judged_part(chunk) if len(chunk) <= MAX_JUDGED else _judged_part.__wrapped__(chunk)


@lru_cache(maxsize=4096)
def _judged_part(chunk: str) -> tuple[int, int, Shape] | None:
    chunk = chunk.rstrip(".:?")
    if chunk.startswith(("**", "__")):
        chunk = chunk.rstrip("*_")
    if "://" in chunk or not (found := regex("candidate").fullmatch(chunk)):
        return None
    value = found["value"]
    if regex("plain_value").fullmatch(value) or regex("public_value").search(value[:MAX_JUDGED]):
        return None
    if "/" in value and not (regex("base64").fullmatch(value) and shape_of(value) == Shape.RANDOM):
        if not (pair := regex("slash_pair").fullmatch(value)):
            return None
        # Otherwise it is a path, or a branch such as fix/Winter2024.
        user, value = pair[1].lower(), pair[2]
        is_user = user in words("stock_users") or "@" in user
        if not is_user and (user in words("folders") or shape_of(value) in _MACHINE_MADE):
            return None
    shape = shape_of(value) if len(value) >= _SHORTEST else Shape.NONE
    if shape == Shape.LABEL and not regex("word_and_digits").fullmatch(value):
        return None
    return (len(chunk) - len(value), len(value), shape) if shape in _SHAPE_POINTS else None


class _Context(NamedTuple):
    before: list[str]
    after: list[str]
    pair: int
    """The points for being the second half of `user / value`."""
    is_alone: bool
    is_quoted: bool
    is_assigned: bool
    is_like_hash: bool
    """Of the length of a commit, a SHA-256 or a UUID."""

    @property
    def last(self) -> str:
        return self.before[-1] if self.before and not self.is_alone else ""


def _judge(text: str, start: int, end: int, shape: Shape) -> str | None:
    """The kind of secret that the value is, if any."""
    context = _context(text, start, end, shape)
    if not context or _is_public(context, text[start:end], shape):
        return None
    role, points = _context_points(context, shape)
    if points + _SHAPE_POINTS[shape] < _ENOUGH:
        return None
    return KINDS.get(role, "random token" if shape in _MACHINE_MADE else "password")


def _context(text: str, start: int, end: int, shape: Shape) -> _Context | None:
    """None if what touches the value shows it to be public, or a piece of code."""
    # A name that has had its value says nothing about the next one.
    left = text[max(0, start - _CHARACTERS_BEFORE) : start].rpartition(REDACTED)[2]
    right = text[end : end + _CHARACTERS_AFTER].partition("\n")[0]
    if regex("public_before").search(left) or regex("public_after").match(right):
        return None
    if shape in _MACHINE_MADE and regex("public_talk").search(left):
        return None
    before = tokens(_own_lines(left))[-_WORDS_BEFORE:]
    clause = regex("next_clause").split(regex("comment").sub("is ", right, 1), 1)[0]
    after = [] if REDACTED in right else tokens(clause)[:_WORDS_AFTER]
    if shape == Shape.RANDOM and end - start > _LONGEST_ID:
        before, after = ([x for x in said if x not in words("things")] for said in (before, after))
    return _Context(
        before,
        after,
        pair=0 if shape in (Shape.HEX, Shape.RANDOM) else _pair_points(left),
        is_alone=not regex("has_words").search(left.rpartition("\n")[2] + right),
        is_quoted=left.endswith(("'", '"')),
        is_assigned=left.rstrip("\"'").endswith("="),
        is_like_hash=shape == Shape.HEX and end - start in (36, 40, 64),
    )


def _is_public(context: _Context, value: str, shape: Shape) -> bool:
    """Whether the words just before it call the value something else, as "commit" does."""
    if shape == Shape.COMPLEX or context.pair:
        return False
    before = context.before
    subject = next((word for word in before[:-3:-1] if word not in ("is", ":", "=")), "")
    if _roles(before)[-1:] == [Role.KEY] and regex("uuid").fullmatch(value):
        return True  # "The key 1b9d..." is a row's.
    if subject in words("user_nouns") and max(_roles(before)) < Role.KEY:
        return True
    for word, role in zip(before[:-5:-1], _roles(before)[:-5:-1], strict=True):
        if (role and word not in words("ambiguous_names")) or word in _STOPS:
            return role == Role.PUBLIC
        if (shape not in _MACHINE_MADE or context.is_assigned) and word not in words("introducers"):
            break
    could_be_id = len(value.rpartition("_")[2]) <= _LONGEST_USUAL_ID or value.islower()
    is_nameless = max(_roles(before) + _roles(context.after), default=Role.NONE) < Role.KEY
    is_example = context.last == "like" or before[-2:] in (["such", "as"], ["g", "."])
    is_id = is_example or (could_be_id and _follows_noun(before))
    return shape in _MACHINE_MADE and is_nameless and is_id


def _context_points(context: _Context, shape: Shape) -> tuple[Role, int]:
    before, after, last = context.before, context.after, context.last
    roles = _roles(before)
    around = {*roles, *_roles(after)}
    named = _named_before(before, roles, shape), _named_after(context, shape)
    role, points = max(named, key=lambda each: each[1])

    if context.pair > 2 or (context.pair and (around & _OF_ACCOUNTS or "auth" in before)):
        points = max(points, context.pair + (Role.LOGIN in around) - (shape == Shape.LABEL))
    elif not points and shape != Shape.HEX:
        points = Role.LOGIN in around or (Role.ACCOUNT in around and shape == Shape.TYPICAL)

    is_offered = last in words("offers") or before[-2:] in _OFFERING_PHRASES
    is_offered = is_offered or (shape == Shape.TYPICAL and last == "with")
    reach = 1 if context.is_like_hash else 4
    if is_offered or context.is_alone or (points and last in words("introducers")):
        points += 1
    elif shape == Shape.HEX and named[0][1] > named[1][1] and max(roles[-reach:]) < Role.KEY:
        points -= 1  # Hashes stand all over sentences and commands that speak of keys.
    if last in words("places") and not context.pair and shape < Shape.COMPLEX:
        points -= 2
    if shape in _MACHINE_MADE and role < Role.KEY and not context.is_assigned:
        close_after = after[: 4 if "is" in after[:1] else 2]
        points -= Role.PUBLIC in (*roles[-8:], *_roles(close_after))
    return role, points


def _own_lines(left: str) -> str:
    """The line above counts too, or for an indented setting the names of its sections."""
    above, _, line = left.rpartition("\n")
    line = regex("earlier_command").sub("", line) if "&&" in line or "|" in line else line
    if not above:
        return line
    if regex("own_line").search(line):
        headings = regex("heading_line").findall(above) if line[0] in " \t" else []
        return " ".join([*headings, line])
    return above.rstrip().rpartition("\n")[2] + (" . " if line.strip(" \t`>*-") else " ") + line


def _roles(said: list[str]) -> list[Role]:
    return list(map(role_of, said, ["", *said]))


def _pair_points(left: str) -> int:
    """For the second half of `user / value` or `user:value`."""
    if not left.endswith(("/", ":", " ", "`", '"', "'")):
        return 0
    if not (pair := regex("pair_reversed").match(left[::-1])):
        return 0
    user = pair["user"][::-1].lower()
    if user in words("stock_users") or ("@" in user and pair["joint"]):
        return 3 if pair["joint"] else 2
    return 2 if pair["joint"] and role_of(user) != Role.PUBLIC else 0


def _follows_noun(before: list[str]) -> bool:
    """As the id does in "the group 00gX..." and "the base is appX..."."""
    noun = next((word for word in before[:-3:-1] if word != "is"), "")
    return _is_noun(noun) and role_of(noun) != Role.LOGIN


def _named_before(before: list[str], roles: list[Role], shape: Shape) -> tuple[Role, int]:
    place = max((at for at, role in enumerate(roles) if role >= Role.KEY), default=None)
    if place is None:
        return Role.NONE, 0
    between = before[place + 1 :]
    if shape in _MACHINE_MADE and Role.PUBLIC in roles[place:]:
        return Role.NONE, 0
    is_far = not _STOPS.isdisjoint(between) or len(between) > 8
    # In "the token parser", the word only says which parser.
    is_modifier = bool(between) and _is_noun(between[0])
    if shape == Shape.HEX and (is_modifier or (roles[place] == Role.PASSWORD and len(between) > 2)):
        return Role.NONE, 0
    points = _role_points(roles[place], before[place], shape) - is_far - is_modifier
    return roles[place], max(0, points)


def _named_after(context: _Context, shape: Shape) -> tuple[Role, int]:
    """As in "use this as the password", and in languages that put the name last."""
    after = context.after
    is_quoted = context.is_quoted and shape not in _MACHINE_MADE
    for place, role in enumerate(_roles(after)):
        if role == Role.PUBLIC and shape in _MACHINE_MADE:
            break
        if role >= Role.KEY:
            is_joined = not words("joiners").isdisjoint(after[:place]) or not after[place].isascii()
            is_modifier = place + 1 < len(after) and _is_noun(after[place + 1])
            points = (
                _role_points(role, after[place], shape)
                - is_modifier
                - (not is_joined and not is_quoted)
            )
            return role, max(0, points)
    return Role.NONE, 0


def _role_points(role: Role, word: str, shape: Shape) -> int:
    """People choose passwords, and machines make keys."""
    if word in words("ambiguous_names"):
        return 1 if shape != Shape.HEX else 0
    if role == Role.PASSWORD or shape in _MACHINE_MADE:
        return 2
    return int(role == Role.SECRET or shape > Shape.CHOSEN)


def _is_noun(word: str) -> bool:
    lists = STOP_WORDS, words("owners"), words("introducers"), words("offers"), words("stand_ins")
    is_grammar = any(word in each for each in lists)
    return len(word) > 3 and word.isascii() and not is_grammar and is_ordinary(word)
