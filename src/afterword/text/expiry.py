"""Derives a statement's lifetime from words such as "tomorrow" and "for now"."""

import re
from datetime import timedelta
from functools import cache

from afterword.text.sentences import sentences

_WEEKDAY = r"(?:mon|tues|wednes|thurs|fri|satur|sun)day"
_UNTIL = r"(?:until|till|til|through)[ ]"
# Days from the moment of speaking, rounded up, since the hour and the weekday are not known.
_DAYS = {
    1: r"""today|tonight|this[ ](?:morning|afternoon|evening|once|time|session)|just[ ]for[ ]this
        |今天|今晚|今日|[这本]次先""",
    2: r"tomorrow|tmrw|明天|明早|明晚",
    3: r"后天",
    7: rf"""this[ ]week(?:end)?|(?:{_UNTIL}|this[ ]){_WEEKDAY}
        |{_UNTIL}the[ ](?:weekend|end[ ]of[ ](?:the[ ])?week)
        |[这本]个?(?:周|星期|礼拜)(?!期)|这[两几]天|(?<![每下])(?:周|星期)[一二三四五六日末]之?前""",
    14: rf"""for[ ](?:now|the[ ](?:time[ ]being|moment))|temporarily|in[ ]the[ ]meantime
        |next[ ](?:week|{_WEEKDAY})|this[ ]sprint
        |暂时|暂且|暂不|临时[用先改把关]|(?<![优首事预])先(?:别|不要?|这样|用着)
        |(?<![一看查改])下个?(?:周|星期|礼拜)(?!期)|[这本]个?迭代""",
    31: rf"""this[ ]month|next[ ]sprint|{_UNTIL}the[ ]end[ ]of[ ](?:the[ ])?month
        |这个月|本月|(?<!每)月底之?前|下个?迭代""",
    62: r"next[ ]month|下个月",
}
_TIME_PHRASE = "|".join(f"(?P<days{days}>{words})" for days, words in _DAYS.items())
_PERMANENT = r"""(?x)
    \b(?:from[ ]now[ ]on|going[ ]forward|for[ ]good|permanently|ever[ ]again|never[ ]again
      |(?:as[ ]of|starting|from|since|effective)[ ](?:today|tomorrow|(?:this|next)[ ]\w+))\b
  | (?:^|[\s，。,])(?:以后(?!再)|今后|往后)|永远|[今明]天(?:起|开始)|从[这本下]个?[周月]
"""
# "It broke today" dates an event, which is no limit on the rule that the event led to.
_PAST = r"""(?x)
    \b(?:was|were|had|did|got|broke|lost|went|took|ran|said|told|found|came|saw|spent|earlier|been
      |(?<!is[ ])(?<!are[ ])(?<!be[ ])(?<!stays[ ])[a-z]{2,}[a-df-z]ed)\b|[了过刚]
"""
_CAN_DATE_EVENT = r"today|tonight|this|今|[这本](?!次)"
_QUOTED = r"`[^`\n]*`|\"[^\"\n]*\"|“[^“”\n]*”|(?<!\w)'[^'\n]*'(?!\w)"
_CLAUSE_END = r"[,;!?\n，。；！？]|\.\s|\b(?:so|because|but)\b"

# With ASCII classes a Han character is a word boundary.
_pattern = cache(lambda source: re.compile(source, re.ASCII))


def drop_expired_sentences(text: str, age: timedelta, *, is_report: bool) -> str:
    """Return the sentences of `text` that have not expired at this age.

    In a report, "today" mostly dates an event, so a lifetime of one day is ignored there.
    """
    if expires_after(text) is None:
        return text
    min_lifetime = timedelta(days=is_report)
    kept = (
        x for x in sentences(text) if not min_lifetime < (expires_after(x) or min_lifetime) < age
    )
    return "".join(kept).strip()


def expires_after(text: str) -> timedelta | None:
    """Return how long after it was said `text` expires. None if its words set no limit."""
    text = text.lower()
    time_phrase = _pattern(
        rf"(?x)(?:(?<![\w./-])|(?=[^\0-~]))(?:{_TIME_PHRASE})(?:(?![\w(/])|(?<=[^\0-~]))"
    )
    if not time_phrase.search(text) or _pattern(_PERMANENT).search(text):
        return None
    limits = [
        int(str(found.lastgroup).removeprefix("days"))
        for clause in _pattern(_CLAUSE_END).split(_pattern(_QUOTED).sub(" ", text))
        for found in time_phrase.finditer(clause)
        if not (_pattern(_CAN_DATE_EVENT).match(found[0]) and _pattern(_PAST).search(clause))
    ]
    return timedelta(days=max(limits)) if limits else None
