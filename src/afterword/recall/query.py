"""A prompt or a search, cut down to what is ranked on."""

from dataclasses import dataclass

from afterword.recall.meaning import Meaning
from afterword.text.display import well_formed
from afterword.text.secrets import redact
from afterword.text.terms import salience, terms

# People say what they want before or after what they paste.
HEAD_CHARACTERS = 2000
TAIL_CHARACTERS = 1000
MAX_TERMS = 96


@dataclass(frozen=True)
class Query:
    text: str
    terms: tuple[str, ...]
    meaning: Meaning | None = None
    vector: bytes | None = None

    @classmethod
    def of(cls, text: str, meaning: Meaning | None) -> "Query":
        if len(text) > HEAD_CHARACTERS + TAIL_CHARACTERS:
            text = f"{text[:HEAD_CHARACTERS]}\n{text[-TAIL_CHARACTERS:]}"
        text = redact(well_formed(text)).replace("[redacted]", " ").strip()
        found = sorted(dict.fromkeys(terms(text)), key=salience, reverse=True)[:MAX_TERMS]
        vector = meaning.embed(text) if meaning and text else None
        return cls(text, tuple(found), meaning, vector)
