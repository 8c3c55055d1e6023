"""Detects small talk: a message that has no subject to search for."""

import re
from functools import cache

from afterword.text.languages import query_terms
from afterword.text.tokenize import is_katakana_word, is_unspaced, salience, terms

MAX_CHARACTERS = 200
_MIN_SALIENCE = 0.6
_MIN_CHARACTER_SALIENCE = 0.1

_INTERJECTIONS = """
    absolutely agree agreed ah aha alright amazing anyway awesome brb brilliant bye cheers cool
    definitely dunno exactly excellent gotcha haha hmm hmmm huh indeed k kk lgtm lol lovely nah
    nevermind nope np nvm oh okey oops perfect sgtm sorry sweet thx totally ty uh um understood
    whatever wonderful wow yay yea yup
"""
# Phrases whose words name a subject elsewhere: "hang on", but "why does it hang".
_IDIOMS = r"""(?x)\b(?:
    (?:hang|hold|carry)[ ]on|never[ ]mind|no[ ]worries|fair[ ](?:enough|point)|i[ ]guess
  | makes?[ ](?:\w+[ ])?sense|love[ ](?:it|that|this)|(?:a|one)[ ](?:sec|second|moment|minute)
  | (?:first|second|third)[ ](?:one|option|suggestion)|the[ ](?:former|latter)|option[ ]\w
  | (?:your|that)[ ](?:plan|suggestion)|(?:with|like)[ ](?:a|the)[ ]plan
  | (?:at|to|for|from|after)[ ]lunch|(?:in|to|from|have)[ ](?:a|the|my)[ ]meeting|good[ ]morning
  | vas-y|allez-y
  | (?:you|continue|this|it|that|talk)[ ](?:later|tomorrow)
)\b"""
# Small talk as a whole clause: "retry", "ok proceed", but "fix the retry".
_CLAUSES = r"""(?x)
    (?:(?:ok|okay|yes|yeah|yep|no|oh|ah|hm+|uh|um|please|pls|just|now|then|and|so|let['’]?s
       |you[ ]can|go[ ]ahead|that['’]?s|that[ ]is|i|the)[ ])*+
    (?:approved?|correct|fair|finish|first|later|lunch|meeting|morning|proceed|resume|retry|sec
       |second|stop|third|tomorrow|wait)
    (?:[ ](?:it|that|this|up|now|then|there|here|again|please|pls|for|with|what|no|wait|stop))*+
"""
_CHINESE_QUESTION = r"为什么|为啥|怎么(?!样)|是什么|是啥"
_CHINESE_SUBJECT = r"重试|方案|停|确认|等待"
_PHRASES = """
    继续 接着 往下 谢谢 多谢 感谢 辛苦 收到 明白 懂 知道 了解 清楚 没问题 没事 没错 不错 行 对 嗯 哈
    棒 赞 完美 厉害 同意 确认 开始 稍等 等 停 先 再 来 试 弄 做 搞 干 看 想 按 照 说 这样 那样 意思
    方案 第 二 三 算 重 直接 随便 抱歉 回来 早 晚安 明天 今天 到 里 啦 嘛 哇 噢 喔 挺 真
    非常 其他 别
    続 進 願 了解 承知 大丈夫 分 良 次 待 オッケー オーケー
    계속 진행 네 예 응 좋아 좋 감사 고마워 고맙 부탁 알겠 그래 맞아 잠깐 어 주세요 하세요
"""


def is_small_talk(message: str) -> bool:
    """Whether the message is small talk, such as "ok", "thanks, carry on" or "收到，继续吧"."""
    if len(message) >= MAX_CHARACTERS:
        return False
    if re.search(_CHINESE_QUESTION, message) and re.search(_CHINESE_SUBJECT, message):
        return False
    clauses = (" ".join(x.split()) for x in re.split(r"[^\w\s'’]+(?:\s|$)|[，。！？\n]", message))
    bare = (" ".join(re.sub(_IDIOMS, " ", x, flags=re.IGNORECASE).split()) for x in clauses)
    rest = " ".join(x for x in bare if not re.fullmatch(_CLAUSES, x.lower()))
    return not any(map(_has_subject, query_terms(_phrases().sub(" ", rest))))


def _has_subject(term: str) -> bool:
    if is_unspaced(term):
        is_word = len(term) == 1 or is_katakana_word(term)
        return is_word and salience(term) >= _MIN_CHARACTER_SALIENCE
    return salience(term) >= _MIN_SALIENCE and term not in _interjection_stems()


@cache
def _interjection_stems() -> frozenset[str]:
    return frozenset(terms(_INTERJECTIONS))


@cache
def _phrases() -> re.Pattern[str]:
    return re.compile("|".join(sorted(_PHRASES.split(), key=len, reverse=True)))
