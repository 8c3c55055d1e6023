"""Extracts the standing instructions that are clear enough to propose as memories."""

from dataclasses import dataclass
from datetime import timedelta
from itertools import dropwhile

from afterword.records import Kind
from afterword.text.expiry import expires_after
from afterword.text.instructions import cues_of, find_instructions, instruction_logit
from afterword.text.paste_detection import typed_text
from afterword.text.prompt_directives import parse_prompt
from afterword.text.secrets import REDACTED, redact
from afterword.text.sentences import is_question, sentences
from afterword.text.small_talk import is_small_talk
from afterword.text.statements.patterns import has_pattern, normalize_for_patterns, pattern

MAX_FINDINGS = 2

_MAX_PROCEDURE_CHARACTERS = 1500
_PROCEDURE_LOGIT = 1.0
# Logit thresholds. A span needs less if it has an explicit cue, such as "we decided".
_EXPLICIT, _IMPLICIT = -1.0, 0.3
# The first of these cue classes that a span has determines its kind.
_KINDS = {
    "method": (Kind.PROCEDURE, _EXPLICIT),
    "answers": (Kind.PREFERENCE, _EXPLICIT),
    "prefers": (Kind.PREFERENCE, _EXPLICIT),
    "failed": (Kind.FAILURE, _EXPLICIT),
    "attempt": (Kind.FAILURE, _EXPLICIT),
    "choice": (Kind.DECISION, _EXPLICIT),
    "order": (Kind.RULE, _EXPLICIT),
    "standing": (Kind.RULE, _EXPLICIT),
    "reproach": (Kind.RULE, _EXPLICIT),
    "liking": (Kind.PREFERENCE, _IMPLICIT),
    "obligation": (Kind.RULE, _EXPLICIT),
    "correction": (Kind.FACT, _EXPLICIT),
    "design": (Kind.ARCHITECTURE, _EXPLICIT),
    "ban": (Kind.RULE, _IMPLICIT),
    "bare_ban": (Kind.RULE, _IMPLICIT),
    "untouchable": (Kind.RULE, _IMPLICIT),
    "placement": (Kind.RULE, _IMPLICIT),
    "reversal": (Kind.DECISION, _IMPLICIT),
}


@dataclass(frozen=True)
class ExtractedStatement:
    """A statement that is worth proposing as a memory."""

    text: str
    kind: Kind
    score: float
    """Confidence from 0 to 1. For ranking only: it is not a probability."""
    is_personal: bool = False
    """Whether it is a preference that applies in every project."""
    lifetime: timedelta | None = None


def find_statements(message: str) -> list[ExtractedStatement]:
    """Return the statements worth keeping in a person's message, best first. Usually none."""
    best = _top_statements(message)
    # The whole message is scanned, since what marks a secret may be outside its sentence.
    return (
        best if not best or (redacted := redact(message)) == message else _top_statements(redacted)
    )


def kind_of(span: str, logit: float) -> Kind | None:
    """Return the kind of memory that a span makes. None if its logit is below the threshold."""
    cues = cues_of(span)
    matches = [entry for name, entry in _KINDS.items() if name in cues]
    matches.append((Kind.FACT, _IMPLICIT))
    return matches[0][0] if any(logit > threshold for _, threshold in matches) else None


def _top_statements(message: str) -> list[ExtractedStatement]:
    found = _find_procedures(message)
    for span in map(_without_opening_questions, find_instructions(message)):
        logit = instruction_logit(span, None)
        kind = kind_of(span, logit)
        if kind and not any(span.split("\n")[0].strip() in each.text for each in found):
            found.append(_build_statement(span, kind, logit))
    return sorted(found, key=lambda finding: -finding.score)[:MAX_FINDINGS]


def _without_opening_questions(span: str) -> str:
    """Drop a span's leading questions, unless they contain the subject of what follows."""
    rest = "".join(dropwhile(is_question, sentences(span)))
    if (
        rest in ("", span)
        or has_pattern("refers_back", normalize_for_patterns(rest))
        or is_small_talk(rest)
    ):
        return span
    # Without its question, a remark must not come to look like a rule.
    return rest if kind_of(span, instruction_logit(span, None)) else span


def _find_procedures(message: str) -> list[ExtractedStatement]:
    """Find typed lines such as "To release:" with their steps, which may be commands or long."""
    if not has_pattern("opens_steps", message):
        return []
    found = []
    for line in dict.fromkeys(typed_text(message).split("\n")):
        if line.endswith((":", "：")) and "method" in cues_of(line):
            steps = pattern("steps").match(message.partition(line)[2])
            text = f"{line}\n{steps[1].strip()}" if steps else ""
            if 0 < len(text) <= _MAX_PROCEDURE_CHARACTERS and REDACTED not in text:
                found.append(_build_statement(text, Kind.PROCEDURE, _PROCEDURE_LOGIT))
    return found if found and parse_prompt(message).fact is None else []


def _build_statement(text: str, kind: Kind, logit: float) -> ExtractedStatement:
    normalized = normalize_for_patterns(text)
    is_personal = (
        kind is Kind.PREFERENCE
        and has_pattern("about_answers", normalized)
        and has_pattern("first_person", normalized)
        and not has_pattern("about_project", normalized)
    )
    score = round(0.5 + 0.5 * logit / (abs(logit) + 2), 2)
    return ExtractedStatement(text, kind, score, is_personal, expires_after(text))
