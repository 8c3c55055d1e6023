"""Values without a name: their shape and the words around them each give points."""

from collections.abc import Iterator
from functools import lru_cache

from afterword.text.secrets.data import regex, words
from afterword.text.secrets.roles import KINDS, Role, role_of, tokens
from afterword.text.secrets.secret import REDACTED, Secret
from afterword.text.secrets.shapes import MAX_JUDGED, Shape, is_ordinary, shape_of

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
_CHARACTERS_BEFORE, _CHARACTERS_AFTER = 120, 60
_WORDS_BEFORE, _WORDS_AFTER = 14, 7
_LONGEST_ID, _LONGEST_USUAL_ID = 44, 29
_SHORTEST, _SHORTEST_WITHOUT_DIGITS = 6, 20
_FEW = 32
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
        value = pair[1]
        if shape_of(value) == Shape.HEX:
            return None
    shape = shape_of(value) if len(value) >= _SHORTEST else Shape.NONE
    if shape == Shape.LABEL and not regex("word_and_digits").fullmatch(value):
        return None
    return (len(chunk) - len(value), len(value), shape) if shape in _SHAPE_POINTS else None


def _judge(text: str, start: int, end: int, shape: Shape) -> str | None:
    # A name that has had its value says nothing about the next one.
    left = text[max(0, start - _CHARACTERS_BEFORE) : start].rpartition(REDACTED)[2]
    right = text[end : end + _CHARACTERS_AFTER].partition("\n")[0]
    pair = _pair_points(left) if shape not in (Shape.HEX, Shape.RANDOM) else 0
    if regex("public_before").search(left) or regex("public_after").match(right):
        return None
    if shape == Shape.HEX and regex("public_key_talk").search(left):
        return None
    before = tokens(_own_lines(left))[-_WORDS_BEFORE:]
    said_after = regex("comment").sub("is ", right, 1)
    after = tokens(regex("next_clause").split(said_after, 1)[0])[:_WORDS_AFTER]
    if REDACTED in right and not pair and shape < Shape.COMPLEX:
        after = []
    if shape == Shape.RANDOM and end - start > _LONGEST_ID:
        before, after = ([x for x in said if x not in words("things")] for said in (before, after))
    roles = _roles(before)
    is_alone = not regex("has_words").search(left.rpartition("\n")[2] + right)
    last = before[-1] if before and not is_alone else ""
    if shape != Shape.COMPLEX and not pair and _is_called_public(before, roles, shape):
        return None

    role, points = max(
        _named_before(before, roles, shape), _named_after(after, shape), key=lambda x: x[1]
    )
    around = {*roles, *_roles(after)}
    if pair > 2 or (pair and max(around, default=Role.NONE) >= Role.ACCOUNT):
        points = max(points, pair + (Role.LOGIN in around) - (shape == Shape.LABEL))
    elif not points and shape != Shape.HEX:
        points = Role.LOGIN in around or (Role.ACCOUNT in around and shape == Shape.TYPICAL)
    if last in words("offers") or is_alone or (points and last in words("introducers")):
        points += 1
    if not pair and last in words("places") and shape < Shape.COMPLEX:
        points -= 2
    if shape in _MACHINE_MADE and role < Role.KEY:
        is_set = left.rstrip("\"'").endswith("=")
        close_after = after[: 4 if "is" in after[:1] else 2]
        if not is_set and Role.PUBLIC in (*roles[-8:], *_roles(close_after)):
            points -= 1
        if end - start <= _LONGEST_USUAL_ID and _follows_noun(before):
            return None
    if points + _SHAPE_POINTS[shape] < _ENOUGH:
        return None
    return KINDS.get(role, "random token" if shape in _MACHINE_MADE else "password")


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


def _is_called_public(before: list[str], roles: list[Role], shape: Shape) -> bool:
    """Whether the closest word with a role is one such as "id" or "commit"."""
    for word, role in zip(before[:-5:-1], roles[:-5:-1], strict=True):
        if role or word in _STOPS:
            return role == Role.PUBLIC
        if (shape not in _MACHINE_MADE or before[-1] == "=") and word not in words("introducers"):
            break
    return False


def _follows_noun(before: list[str]) -> bool:
    """As the id does in "the group 00gX..." and "the base is appX..."."""
    noun = next((word for word in before[:-3:-1] if word != "is"), "")
    return _is_noun(noun) and noun not in words("stand_ins") and role_of(noun) != Role.LOGIN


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
    return roles[place], max(
        0, _role_points(roles[place], before[place], shape) - is_far - is_modifier
    )


def _named_after(after: list[str], shape: Shape) -> tuple[Role, int]:
    """As in "use this as the password", and in languages that put the name last."""
    for place, role in enumerate(_roles(after)):
        if role == Role.PUBLIC:
            break
        if role >= Role.KEY:
            is_joined = not words("joiners").isdisjoint(after[:place]) or not after[place].isascii()
            is_modifier = place + 1 < len(after) and _is_noun(after[place + 1])
            points = _role_points(role, after[place], shape) - is_modifier - (not is_joined)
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
    is_grammar = word in words("owners") or word in words("introducers") or word in words("offers")
    return len(word) > 3 and word.isascii() and not is_grammar and is_ordinary(word)
