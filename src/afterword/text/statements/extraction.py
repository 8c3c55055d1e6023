"""Picks the standing instructions that are plain enough to propose as memories."""

from dataclasses import dataclass
from datetime import timedelta
from itertools import dropwhile

from afterword.records import Kind
from afterword.text.expiry import lapses_after
from afterword.text.instructions import cues_of, find_instructions, log_odds
from afterword.text.paste_detection import typed_text
from afterword.text.prompt_directives import read_prompt
from afterword.text.secrets import REDACTED, redact
from afterword.text.sentences import is_question, sentences
from afterword.text.small_talk import is_chatter
from afterword.text.statements.patterns import folded, pattern, shows

MAX_FINDINGS = 2

_MAX_PROCEDURE_CHARACTERS = 1500
_PROCEDURE_LOG_ODDS = 1.0
# The log odds that a span needs: less if it says outright what it is, as "we decided" does.
_EXPLICIT, _IMPLICIT = -1.0, 0.3
# The first of these cue classes that a span shows names its kind.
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
class Finding:
    text: str
    kind: Kind
    score: float
    """From 0 to 1, how surely it is worth keeping. An order, not a probability."""
    is_personal: bool = False
    """Whether it is a preference that holds in every project."""
    lasts: timedelta | None = None


def find_statements(message: str) -> list[Finding]:
    """What the person's message says that is worth keeping, best first. Usually nothing."""
    best = _best(message)
    # The whole message is scanned, since what marks a secret may stand outside its sentence.
    return best if not best or (redacted := redact(message)) == message else _best(redacted)


def kind_of(span: str, odds: float) -> Kind | None:
    """None if a span with these log odds is no finding."""
    cues = cues_of(span)
    shown = [entry for name, entry in _KINDS.items() if name in cues]
    shown.append((Kind.FACT, _IMPLICIT))
    return shown[0][0] if any(odds > needed for _, needed in shown) else None


def _best(message: str) -> list[Finding]:
    found = _procedures(message)
    for span in map(_without_opening_questions, find_instructions(message)):
        odds = log_odds(span, None)
        kind = kind_of(span, odds)
        if kind and not any(span.split("\n")[0].strip() in each.text for each in found):
            found.append(_finding(span, kind, odds))
    return sorted(found, key=lambda finding: -finding.score)[:MAX_FINDINGS]


def _without_opening_questions(span: str) -> str:
    """A memory needs them only if they hold the subject of what follows."""
    rest = "".join(dropwhile(is_question, sentences(span)))
    if rest in ("", span) or shows("refers_back", folded(rest)) or is_chatter(rest):
        return span
    # Without its question, a remark must not come to look like a rule.
    return rest if kind_of(span, log_odds(span, None)) else span


def _procedures(message: str) -> list[Finding]:
    """A typed line such as "To release:" with all its steps, which may be commands or be long."""
    if not shows("opens_steps", message):
        return []
    found = []
    for line in dict.fromkeys(typed_text(message).split("\n")):
        if line.endswith((":", "：")) and "method" in cues_of(line):
            steps = pattern("steps").match(message.partition(line)[2])
            text = f"{line}\n{steps[1].strip()}" if steps else ""
            if 0 < len(text) <= _MAX_PROCEDURE_CHARACTERS and REDACTED not in text:
                found.append(_finding(text, Kind.PROCEDURE, _PROCEDURE_LOG_ODDS))
    return found if found and read_prompt(message).fact is None else []


def _finding(text: str, kind: Kind, odds: float) -> Finding:
    gist = folded(text)
    is_personal = (
        kind is Kind.PREFERENCE
        and shows("about_answers", gist)
        and shows("first_person", gist)
        and not shows("about_project", gist)
    )
    score = round(0.5 + 0.5 * odds / (abs(odds) + 2), 2)
    return Finding(text, kind, score, is_personal, lapses_after(text))
