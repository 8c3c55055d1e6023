"""Discourse markers: phrases that signal a sentence's function, in English and Chinese."""

import re
from enum import Enum
from functools import cache


class Marker(Enum):
    """A class of discourse markers, whose value is a pattern over lower-case text.

    A Han character counts as a word boundary.
    """

    AGREEMENT = r"""
        \b(?:y|ye[sapt]h?|yup|ok(?:ay)?|sure|agreed?|lgtm|sgtm|please\ do|go\ (?:ahead|for|with)
        |(?:do|ship|try|send|run|merge|use)\ (?:it|that|this|them|those|both|so)|sounds\ good
        |let'?s\ (?:do|go)|proceed)\b
        |^[好行嗯对是]|可以|同意|就这|[搞做干来改上]吧|按你|照你|听你"""
    CORRECTION = r"""
        ^\W*(?:no|nope|sorry|actually|wait|oops)\b|\b(?:make\ (?:it|that)|instead|i\ meant)\b
        |\b(?:change|set|bump|raise|lower)\ (?:it|that)\b|^不对|^算了
        |改[成为到回]?\ ?\w|换成|还是用"""
    CHANGE = r"""
        \b(?:instead|no\ longer|any\ ?more|switch(?:ed|ing)?|replac(?:e|es|ed|ing)|migrat(?:e|ed)
        |mov(?:e|ed|ing)\ (?:\w+\ )?(?:to|off|from|away)|revert(?:ed)?|revers(?:e|ed)|flip
        |(?:rip|take|took)\ (?:\w+\ )?(?:out|back)|chang(?:e|ed|ing)|rais(?:e|ed)|lower(?:ed)?
        |bump(?:ed)?|drop(?:ped)?|scrap|ditch|make\ (?:it|that)|now|correction|actually|amend\w*
        |supersed\w+|after\ all|second\ thought|my\ mistake|was\ wrong|forget\ what|never\ mind
        |(?:up|down|back)\ to|retired?|gone|removed?|stop\ using|going\ forward|undo
        |from\ now\ on|turns?\ out|(?:put|bring|take)\ (?:\w+\ )?back|enough\ of|so\ much\ for
        |(?:i|we)\ (?:said|told\ you)|too\ (?:\w+\ )?(?:long|short|low|high|slow)|rebuild|redo)\b
        |当初|之前说|砍[到掉]|回滚|推翻|重[做写]
        |改[成为到用回]|换[成到回用]?|不再|不用了|不作数|不算|[去下删撤废]掉|撤回|收回|作废|调[到成整]
        |[提降升][高低]?到|迁[移到]|切[换到]|以后|现在|更正|纠正|改\ ?\d|取消|弃用|下线"""
    DECISION = r"""
        \b(?:decid(?:e|ed)|decision|chose|(?:we|i)\ (?:agreed|picked)|settled?\ on|go(?:ing)?\ with
        |stick\ (?:to|with)|instead\ of|rather\ than|switch\ to
        |(?:let'?s|we'll|we\ (?:will|should))\ (?:not\ )?(?:use|keep|drop|stay|default))\b
        |决定|定了|就用|选用|改用|换成|而不是"""
    STANDING = r"""
        \b(?:from\ now\ on|going\ forward|always|never)\b|以后|今后|一律|统一|永远|不要"""
    OBJECTION = r"""
        \b(?:never|don'?t|do\ not|must\ ?n[o']t|avoid|not\ (?:there|that|to\ be)|hands\ off
        |off\ limits)\b|别[^的人处]|不要|不许|不准|不能|禁止|严禁|千万"""
    CONSTRAINT = r"""
        \b(?:never|don'?t|do\ not|must|may\ not|(?:nothing|nobody)\ may|forbid\w*|not\ allowed)\b
        |不要|不允?许|不准|不能|禁止|严禁|必须"""
    CAUTION = r"""
        \b(?:never|not|no|don'?t|avoid|instead|only|must|needs?|requires?|without|unless|before
        |first|always|fails?|breaks?|hangs?|skips?|wipes?|deletes?|nothing)\b
        |别|不|没|必须|先|只|否则|失败|报错"""
    RECOLLECTION = r"""
        \bagain\?|\b(?:wh(?:at|ich|y|ere)|how)\ (?:\w+\ ){0,4}(?:did|had)\ (?:we|i)\b
        |\b(?:what|which)\ was\ (?:the|that|our)\b|\bremind\ me\b|\b(?:you|i)\ (?:not\ )?remember\b
        |\blast\ time\b|\b(?:we|i)\ (?:decided|agreed|picked|chose|settled|discussed)\b
        |来着|当时|当初|上次|上回|还记得"""
    COMPLETION = r"""
        \b(?:done|finished|completed?|implemented|added|wrote|written|built|fixed|wired|landed
        |merged|shipped|created|handled|removed|moved|renamed|updated|migrated|replaced|switched
        |deleted|enabled|set\ up|in\ place|now\ \w+s|is\ in|pass(?:es)?|works)\b
        |完成|做完|搞定|[写加改修补接做][好完上了]|实现了|已经?[^，。]|通过|现在"""
    DENIAL = r"""
        \b(?:not|no|never|nothing|without|will|would|should|could|needs?|lacks?)\b|n't\b
        |[没未]|需要|应该|还不"""
    REASON = r"""
        \b(?:because|since|so\ that|so\ (?:it|we|the|a|they)|otherwise|to\ (?:avoid|prevent|keep)
        |instead\ of|rather\ than|caus(?:e|es|ed)|due\ to|the\ (?:reason|fix|problem|issue)
        |turns?\ out|which\ (?:is\ why|means|made|broke)|that's\ why|previously|used\ to)\b
        |因为|由于|原因|导致|所以|否则|避免|为了|以免|防止|不然"""
    UNFINISHED = r"""
        \b(?:to-?do|not\ (?:yet|done|written|started|implemented|handled|wired|finished|ready)
        |(?:is|are|has|have|was)n'?t\ (?:yet|done|written|ready|wired|finished|handled|started)
        |(?:is|are|things?|items?|what'?s|steps?)\ left|left\ (?:to|for)|remain(?:s|ing)?
        |still\ (?:to|needs?|open|missing|fails?|failing|has|have|no)|next\ (?:steps?|time|session)
        |unfinished|outstanding|open\ (?:items?|questions?)|follow-?ups|yet)\b
        |^\W*(?:next|left|open):
        |还[没未差缺剩需要]|未完成|没完成|没做|待[办做补定]|剩[下余]|下一步|下次|接下来|尚未"""


def has_marker(marker: Marker, text: str) -> bool:
    """Whether `text` contains a marker of this class."""
    return _pattern(marker).search(text.lower().replace("’", "'")) is not None


def remove_markers(marker: Marker, text: str) -> str:
    """Return `text` in lower case, with each marker of this class replaced by a space."""
    return _pattern(marker).sub(" ", text.lower())


@cache
def _pattern(marker: Marker) -> re.Pattern[str]:
    return re.compile(marker.value, re.ASCII | re.VERBOSE | re.MULTILINE)
