"""Splits typed text into sentences, and detects questions and requests."""

import re
from functools import cache

# For speed: the look-ahead rules out most positions before the alternatives are tried.
_END = r"""(?x)(?=[。！？.!?,，])(?:
    [。！？]+[”」]?\s*
  | (?<!e\.g)(?<!i\.e)(?<!vs)(?<!etc)[.!?]++["”)]?\s+
  | [,，](?=[ ]?(?:can[ ]you|could[ ]you|帮我|你帮|能不能))[ ]?
)"""
_OPENER = r"(?:(?:so|and|but|or|ok|okay|oh|also|hey|btw|hm+|wait|then|now|yeah|question)[,:]?[ ])*"
# People often leave out the question mark. "do the small three" and "when you push" are orders.
_QUESTION = rf"""(?x)
    [?？][!"”)\s]*$|[吗呢么嘛][。！]?\s*$|要不要|是不是|能不能|可不可以|有没有|会不会|该不该|行不行|来着
  | 哪[个些种]|为什么|为啥|怎么[样办回]|咋回事|[是有干]啥
  | 啥(?:情况|意思|区别)|是什么|^(?:怎么|如何|啥|什么|哪)
  | ^{_OPENER}(?:why|how|what|whats|what['’]s|where|which|who|any[ ](?:idea|reason|chance)
      |when[ ](?:is|are|do|does|did|will|should|was)
      |(?:can|could|would|should|shall|will|do|did|have)(?:n['’]?t)?[ ](?:you|u|we|i|they)
      |(?:does|is|are|was|were|did|should|would|could|can|will)(?:n['’]?t)?(?=[ ])
      |i[ ]wonder|wondering)\b
"""
_REQUEST = rf"{_OPENER}(?:can|could|would|will)[ ](?:you|u)\b|帮我|你帮|能不能"

# With ASCII classes a Han character is a word boundary.
_pattern = cache(lambda source: re.compile(source, re.ASCII))


def sentences(line: str) -> list[str]:
    """Split a line into sentences. Each keeps its trailing space, so they join up again."""
    ends = [match.end() for match in _pattern(_END).finditer(line)]
    spans = zip([0, *ends], [*ends, len(line)], strict=True)
    return [line[start:end] for start, end in spans if start < end]


def is_question(sentence: str) -> bool:
    """Whether it is a question, with or without a question mark. A polite request counts."""
    return _pattern(_QUESTION).search(sentence.strip().lower()) is not None


def is_request(sentence: str) -> bool:
    """Whether it asks politely for something to be done."""
    return _pattern(_REQUEST).match(sentence.strip().lower()) is not None
