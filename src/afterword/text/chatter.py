"""Tells a message that only keeps the conversation going from one that has a subject."""

import re
from functools import cache

from afterword.text.terms import is_unspaced, salience, terms
from afterword.text.words import FUNCTION_CHARACTERS

MAX_CHARACTERS = 200
_TELLING = 0.6

_WORDS = """
    absolutely agree agreed ah aha alright amazing anyway approve approved awesome brb brilliant bye
    carry cheers cool correct definitely dunno exactly excellent fair finish gotcha guess haha
    hang hmm hmmm hold huh indeed k kk later latter former lgtm lol love lunch meeting mind moment
    morning nah nevermind nope np nvm oh okey oops option perfect plan proceed resume retry sec
    second sense sgtm sorry stop suggestion sweet third thx tomorrow totally ty uh um understood
    wait whatever wonderful worries wow yay yea yup
"""
_PHRASES = """
    继续 接着 往下 谢谢 多谢 感谢 辛苦 收到 明白 懂 知道 了解 清楚 没问题 没事 没错 不错 行 对 嗯 哈
    棒 赞 完美 厉害 同意 确认 开始 稍等 等 停 先 再 来 试 弄 做 搞 干 看 想 按 照 说 这样 那样 意思
    方案 第 二 三 算 重 直接 随便 抱歉 回来 早 晚安 明天 今天 到 里 啦 嘛 哇 噢 喔 挺 真
    非常 其他 别
"""


def is_chatter(message: str) -> bool:
    """True for "ok", "thanks, carry on" and "收到，继续吧"."""
    if len(message) >= MAX_CHARACTERS:
        return False
    return not any(map(_has_subject, terms(_phrases().sub(" ", message))))


def _has_subject(term: str) -> bool:
    if is_unspaced(term):
        return len(term) == 1 and term not in FUNCTION_CHARACTERS
    return salience(term) >= _TELLING and term not in _stems()


@cache
def _stems() -> frozenset[str]:
    return frozenset(terms(_WORDS))


@cache
def _phrases() -> re.Pattern[str]:
    return re.compile("|".join(sorted(_PHRASES.split(), key=len, reverse=True)))
