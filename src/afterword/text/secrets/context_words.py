"""Classifies the words and names near a value by the kind of credential that they indicate."""

from enum import IntEnum
from functools import cache, lru_cache

from afterword.text.secrets.data import compiled, regex, table, words
from afterword.text.secrets.value_shapes import split_identifier

FIRST_UNSPACED = "\u0590"
"""From Hebrew on, scripts join a word to its neighbours or to particles."""


class WordRole(IntEnum):
    """What a word indicates about the value beside it, from no credential up to a password."""

    NONE = 0
    PUBLIC = 1  # id, hash, version
    ACCOUNT = 2  # user, admin
    LOGIN = 3  # sign in, credentials
    KEY = 4  # Caches, lexers and tables have keys and tokens too.
    SECRET = 5  # API key, access token
    PASSWORD = 6


KINDS = {WordRole.PASSWORD: "password", WordRole.SECRET: "secret key", WordRole.KEY: "key or token"}


@lru_cache(maxsize=4096)
def role_of(word: str, previous: str = "") -> WordRole:
    """Classify a lower-case word. The previous word tells an API key from a cache key."""
    role = _roles().get(word) or _compound_role(word)
    if role >= WordRole.KEY and previous in words("public_modifiers"):
        return WordRole.PUBLIC if role < WordRole.PASSWORD or word == "pass" else role
    if word in ("key", "keys") and previous in words("lookup_modifiers"):
        return WordRole.PUBLIC
    if role == WordRole.KEY and previous in words("secret_modifiers"):
        return WordRole.SECRET
    return role


@lru_cache(maxsize=4096)
def role_of_name(name: str, previous: str) -> WordRole:
    """Classify a name by its last word: DB_PASSWORD and DB_PASSWORD_PROD, not DB_PASSWORD_FILE."""
    parts = [previous, *(split_identifier(name) if name.isascii() else tokens(name))]
    while len(parts) > 2 and parts[-1] in words("name_endings"):
        parts.pop()
    return role_of(parts[-1], parts[-2]) if len(parts) > 1 else WordRole.NONE


@cache
def name_cues() -> frozenset[str]:
    """Return the substrings to search a text for, so that every credential's name is found."""
    common = words("name_cues")
    stems = {*words("password"), *words("password_stems")} - words("ambiguous_names")
    own = {stem for stem in stems if not any(cue in stem for cue in common)}
    return common | {stem for stem in own if sum(other in stem for other in own) == 1}


def tokens(text: str) -> list[str]:
    """Tokenize into lower-case words, numbers and punctuation.

    Of scripts without spaces, only the known words are returned.
    """
    spaced = regex("word_break").sub(" ", text).replace("\u0130", "i").lower()
    spaced = regex("login_phrase").sub("login", spaced).replace("mot de passe", "mdp")
    if spaced.isascii():
        return regex("token").findall(spaced)
    return compiled(_unspaced_words() + table("patterns")["patterns"]["token"]).findall(spaced)


@cache
def _roles() -> dict[str, WordRole]:
    roles = {word: role for role in WordRole if role for word in words(role.name.lower())}
    return roles | dict.fromkeys(words("things"), WordRole.PUBLIC)


def _compound_role(word: str) -> WordRole:
    """Classify a compound or inflected word, such as PGPASSWORD, Datenbankpasswort or паролем."""
    if len(word) < 5 or word in words("false_compounds"):
        return WordRole.NONE
    if word.endswith("uid") or (word.endswith("id") and word[:-2] in _roles()):
        return WordRole.PUBLIC
    if word.endswith(_affixes("password_endings")) or word.startswith(_affixes("password_stems")):
        return WordRole.PASSWORD
    for ending in _affixes("key_endings"):
        if word.endswith(ending):
            role = role_of(ending, word.removesuffix(ending))
            return role if role != WordRole.KEY or ending != "key" else WordRole.NONE
    return WordRole.NONE


@cache
def _affixes(name: str) -> tuple[str, ...]:
    return tuple(words(name))


@cache
def _unspaced_words() -> str:
    """Return the known words of scripts without spaces, as regex alternatives."""
    known = {*_roles(), *words("introducers"), *words("offers"), *words("secret_modifiers")}
    known |= words("public_modifiers")
    unspaced = sorted(
        (word for word in known if max(word) >= FIRST_UNSPACED), key=len, reverse=True
    )
    return "".join(f"{word}|" for word in unspaced)
