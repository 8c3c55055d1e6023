"""Separates what a person typed from what they pasted.

In doubt a line counts as pasted: somebody else's words must not become the person's instruction.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache

from afterword.text.host_text import without_host_markup

# People type at the start and at the end of a long message. Its middle is pasted.
_EDGE_CHARACTERS = 3000
_MAX_REMARK_CHARACTERS = 300

_FENCED = r"(?s)((?<!`)`{3,10}+(?!`)|^~{3,10}+).*?(?:\1|\Z)"
_ATTACHMENT = r"\[(?:Image|Pasted text) #\d+[^\]\n]{0,30}\]"

# The start of a line of code, of a program's output, of a shell session or of a quotation.
_OUTPUT_LINE = r"""(?x)
    [ ]{2}|\t|[ ]?[>|$<{}❯➜λ•●⏺⎿│└├╭╰✓✔✗✘❌⚠]|\[(?!\w+\]\()|//|/\*|---|\+\+\+|===|@@|\#!
  | at[ ]\S+[ ]?[(:]|File[ ]"|Traceback|Caused[ ]by|Uncaught[ ]|npm[ ](?:WARN|ERR|warn|error)
  | (?:FAIL(?:ED)?|PASS(?:ED)?|INFO|DEBUG|FATAL|WARNING|E\d*)(?::|[ ]{2}|[ ]\S*[^\w ]|$)
  | (?:WARN|ERROR)\b|[\w.:]*(?:Error|Exception)\b[:(\[]|exit[ ](?:status|code)[ ]\d+$
  | (?i:error|warning|fatal|panic|hint|remote|usage|stderr|stdout)(?:\[\w+\])?:
  | (?:time=)?\d{4}[-/]\d\d[-/]\d\d[ T]\d|\d\d:\d\d:\d\d|[\w./-]+\.\w+[:(]\d+[:,]
  | \S+@\S+(?:[ ]\S+)?[ ]?[$%\#][ ]|PS[ ]\w:|(?:GET|POST|PUT|DELETE)[ ]/\S*[ ]\d{3}
  | (?:export[ ]|env[ ])?[A-Z_]{3,}=|\./\S+[ ].*[ ]--?\w|diff[ ]--git
  | import[ ][\w.]+$|from[ ][\w.]+[ ]import[ ]|(?:def|class|func|fn|function)[ ]\w+[(:]
  | (?:const|let|var)[ ]\w+[ ]?[:=]|[\w.]+[ ]:?=[ ]\S+$
"""
# Anywhere in such a line: a continued statement, columns, key=value pairs, progress, a prompt,
# or an option that the agent offered.
_OUTPUT_SIGN = r"""(?x)
    [{\\]$|[ ]\|$|\);$|[^\s.][ ]{3,}\S|=\S*[ ]\w+=\S*[ ]\w+=|\d%[ ]\(\d+/|,[ ]done\.$
  | [│\ue000-\uf8ff]|':(?:[ ]\S+)?$|\(Recommended\)$
"""
# Output that was pasted straight after the person's words.
_OUTPUT_WITHIN = r"""(?x)
    [ ](?:❯|error:[ ]|\[\d\d:\d\d:\d\d|\d{4}[-/]\d\d[-/]\d\d[ T]\d\d:|time=\d
      |\[[A-Z][A-Za-z]+\][ ][A-Z]|(?<=\w[ ])[ ]{2}[-A-Z])
"""
# Formatting and phrases of agents, review bots and chat programs, which people do not type.
_DOCUMENT = r"""(?mx)
    ^[ ]*+(?:\#{1,4}[ ][^\s\d]|\#{2,4}[ ]|(?:[-*•][ ]|\d+\.[ ])?\*\*[^*\n]+\*\*|\*\d+\.[ ]
      | (?:[-*•][ ])?(?:\d+\.[ ])?[\[(]?(?:Critical|High|Medium|Low|Major|Minor|Nit|P[0-3])
        (?:[ ]Severity|[:\])])
      | Here(?:'s|’s|[ ]is)[ ]my[ ]review|(?:Findings|Verdict):
      | If[ ]you[ ]want,[ ]I[ ]can|Want[ ]me[ ]to|Would[ ]you[ ]like[ ]me
      | [\w \xa0]{0,30}\[\d?\d:\d\d(?:\s[AP]M)?\]
      | In[ ]`?@?[\w./-]+`?[ ]around[ ]lines?[ ]|You[ ]are[ ]an?[ ]\w+
      | 你是一[个名位]|【?(?:严重|高危|中危|低危)[】：])
"""
_CITATION = r"\w\.[a-z]{1,4}:\d+|\]\(/"
_MATERIAL = r"""
    readme|docs?|documentation|article|post|blog|e-?mail|message|comments?|reviews?|feedback|
    findings?|report|issues?|ticket|logs?|output|errors?|warnings?|trace(?:back)?|text|prompt|
    snippet|example|draft|tweet|response|reply|answer|transcript|spec|guide|file|summary|excerpt
"""
# Words after which a colon opens a paste.
_INTRODUCTION = rf"""(?ix)
    (?:\b(?:says?|said|wrote|writes|reads|replied|suggest(?:s|ed)|sent(?:[ ]me)?|got|getting
        |look[ ]at|take[ ]a[ ]look|(?:what|how)[ ]about|what[ ]does|understand|incorporate
        |(?:at|about|of|check|review|read|fix|address|explain|translate|summari[sz]e|try|got
          |get|getting|see|says?|said|sent|wrote|found|from)[ ](?:this|these)
        |(?:this|these|another|following)[ ](?:\w+[ ])?(?:{_MATERIAL})|copy.?paste|feedback)
      |(?:写着|写道|写的|[他她们事]说|发的|发来的?|原文|原话|报错|评论|反馈|[看译]一?下
        |这段\w{{0,4}}))
    (?:[ ](?:is|was|i[ ]got|below)|如下|是)?[ ]?[:：]$
"""
# The same at the end of a line, unless the person announces rules of their own.
_LAST_INTRODUCTION = rf"""(?ix)
    ^(?!.*(?:\b(?:rules?|conventions?|always|never|from[ ]now[ ]on|when|for)\b|以后|规[则矩]))
    .*(?:\b(?:this|these|following|{_MATERIAL})|日志|输出|意见|邮件|文档)
    (?:[ ]is|如下)?[ ]?[:：]\s*$
"""
# A whole line that announces a paste, with or without a colon.
_ANNOUNCEMENT = rf"""(?ix)
    \b(?:here(?:'?s|’s|[ ]is|[ ]are)|below[ ](?:is|are)|this[ ]is|pasting|pasted|copied|found[ ]this
      |got[ ]this)\b[^.?!]{{0,40}}?\b(?:{_MATERIAL}|[\w-]+\.md|from|what[ ]\w+(?:[ ]\w+)?[ ]said)\b
  | \bwhat[ ]do[ ]you[ ](?:think|make)[ ](?:of|about)[ ](?:this|these)\b
  | (?:这是|下面是|以下是|贴一?[下段个]|转发).{{0,20}}
    (?:readme|文档|文章|邮件|评论|意见|日志|规范|回复|提示词)
"""
# A closing line that shows all before it to be a quotation.
_ASKS_ABOUT_QUOTATION = r"""(?ix)
    (?:what[ ](?:does|would|do[ ]you[ ]think[ ](?:of|about))[ ](?:this|that)|why[ ]this|thoughts\b
      |(?:can[ ]you[ ])?explain[ ](?:me[ ])?(?:this|that)
      |is[ ](?:this|that)[ ](?:true|right|a[ ]thing)
      |这段?话?是?[啥什]么?意思|你怎么看)
"""
# How a person's remark beside a paste differs from the paste's own prose.
_REMARK = r"""(?x)
    ^[a-z']+,?[ ][a-z']+\b(?![:=(/.-]\S)|[?？]$|[\u4e00-\u9fff]{2}
  | ^(?:But|Also|So|And|Ok|OK|Please|Can|Could|Why|I|We)\b
"""

_pattern = cache(re.compile)


@dataclass
class _Block:
    """The analysis of one paragraph."""

    typed: list[str] = field(default_factory=list)
    has_paste: bool = False
    introduces: bool = False
    """Whether it ends by announcing a paste."""


def typed_text(message: str) -> str:
    """Return the lines that the person typed, verbatim. A blank line replaces each paste."""
    text = without_host_markup(message).replace("\r\n", "\n")
    if "```" in text or "~~~" in text:
        # Replaced by an empty quotation, which counts as a paste that has ended.
        text = _pattern(_FENCED, re.MULTILINE).sub("\n\n>\n\n", text)
    if "#" in text:
        text = _pattern(_ATTACHMENT).sub("\n", text)
    return _typed_part(_head_and_tail(text))


# A prompt is read for candidates, for reversals, and later for each kind of excerpt.
@lru_cache(maxsize=2048)
def _typed_part(edges: str) -> str:
    paragraphs = [x for x in _pattern(r"\n(?:[ \t]*+\n)+").split(edges) if x.strip()]
    return "\n\n".join("\n".join(lines) for lines in _typed_lines(paragraphs) if lines)


def _head_and_tail(text: str) -> str:
    """Return the text, or only its start and end if it is long."""
    if len(text) <= 2 * _EDGE_CHARACTERS:
        return text.strip("\n").rstrip()
    head, tail = text[:_EDGE_CHARACTERS], text[-_EDGE_CHARACTERS:].rstrip()
    head = head.rpartition("\n")[0] or head
    # A last paragraph that was cut may be the end of any kind of paste.
    _, gap, last = tail.rpartition("\n\n")
    return f"{head.strip()}\n\n{last if gap else ''}"


def _typed_lines(paragraphs: list[str]) -> Iterator[list[str]]:
    """Yield the typed lines of each paragraph."""
    if len(paragraphs) > 1 and _pattern(_ASKS_ABOUT_QUOTATION).match(paragraphs[-1].strip()):
        yield from (_typed_opening(paragraphs[0]), _parse_block(paragraphs[-1]).typed)
        return
    blocks = [_parse_block(each, n < len(paragraphs)) for n, each in enumerate(paragraphs, 1)]
    start = _start_of_pasted_prose(paragraphs, blocks)
    for index, block in enumerate(blocks[:start]):
        follows_paste = index > 0 and blocks[index - 1].has_paste
        is_inside = follows_paste and any(each.has_paste for each in blocks[index:])
        if not is_inside or (not block.has_paste and _is_remark(paragraphs[index])):
            yield block.typed
    if start == 0 and paragraphs:
        yield _typed_opening(paragraphs[0])
    # Pasted prose has no visible end, so only a short closing remark is taken for the person's.
    if start < len(blocks) - 1 and _is_remark(last := paragraphs[-1]) and not _is_document(last):
        yield blocks[-1].typed if last[0].islower() or last.endswith(("?", "？")) else []


def _start_of_pasted_prose(paragraphs: list[str], blocks: list[_Block]) -> int:
    """Return the index of the first paragraph of pasted prose, or the number of paragraphs."""
    for index, (paragraph, block) in enumerate(zip(paragraphs, blocks, strict=True)):
        # Output that follows an introduction has a visible end.
        if index and blocks[index - 1].introduces and (block.typed or not block.has_paste):
            return index
        if _is_document(paragraph):
            # A document begins before its first heading, unless the person was still speaking.
            return next((n for n in range(index) if not _is_remark(paragraphs[n])), index)
    return len(paragraphs)


def _is_document(paragraph: str) -> bool:
    if _pattern(_DOCUMENT).search(paragraph):
        return True
    # Text copied from a terminal is wrapped, with a hanging indent.
    if "\n  " in paragraph and _pattern(r"(?m)^.{70,}[\w,/]\n {2,6}[a-z]+\b").search(paragraph):
        return True
    is_long = len(paragraph) > _MAX_REMARK_CHARACTERS and not paragraph[0].islower()
    return is_long and ("—" in paragraph or _pattern(_CITATION).search(paragraph) is not None)


def _typed_opening(paragraph: str) -> list[str]:
    """Return the person's words before a paste that begins in the same paragraph."""
    first = _parse_block(paragraph.partition("\n")[0])
    is_theirs = first.typed and _is_remark(first.typed[0]) and not _is_document(first.typed[0])
    return first.typed if is_theirs and not first.typed[0][0].isupper() else []


def _is_remark(text: str) -> bool:
    if len(text) > _MAX_REMARK_CHARACTERS:
        return False
    return (
        text.rstrip().endswith((":", "：")) or _pattern(_REMARK).search(text.rstrip()) is not None
    )


def _parse_block(paragraph: str, has_more: bool = False) -> _Block:
    """Analyze a paragraph. `has_more` says that another follows, which this one could announce."""
    block = _Block()
    lines = paragraph.split("\n")
    for index, line in enumerate(lines):
        if _is_output(line):
            block.has_paste = True
            last = lines[-1].rstrip()
            if not block.introduces and _ends_with_remark(last):
                block.typed += ["", last] if block.typed else [last]
            block.introduces = False
            break
        if block.introduces:
            block.has_paste = True
            break
        end = _start_of_paste(line)
        if words := line[:end].strip():
            block.typed.append(words)
        if line[end:].strip():
            block.has_paste = True
            block.introduces = not any(map(_is_output, lines[index + 1 : index + 3]))
            break
        block.introduces = end <= len(line) or (
            (index < len(lines) - 1 or has_more) and _announces_paste(line)
        )
    return block


def _announces_paste(line: str) -> bool:
    if line.rstrip().endswith((":", "：")) and _pattern(_LAST_INTRODUCTION).match(line):
        return True
    return _pattern(_ANNOUNCEMENT).search(line) is not None


def _ends_with_remark(line: str) -> bool:
    is_personal = _pattern(r"(?i)\b(?:i|we|you|please)\b|[?？]$|^[\u4e00-\u9fff]").search(line)
    return is_personal is not None and not (
        _is_output(line) or ":" in line or len(line) > _MAX_REMARK_CHARACTERS
    )


def _is_output(line: str) -> bool:
    if _pattern(_OUTPUT_LINE).match(line):
        return True
    return _pattern(_OUTPUT_SIGN).search(line[: _start_of_paste(line)].rstrip()) is not None


@lru_cache(maxsize=1)  # Called twice in a row for each line.
def _start_of_paste(line: str) -> int:
    """Return the offset at which a paste starts within a line, or one beyond the line's end."""
    starts = [len(line) + 1]
    for colon in _pattern(r"[:：](?![/:\d])").finditer(line):
        if _pattern(_INTRODUCTION).search(line, max(0, colon.end() - 50), colon.end()):
            starts.append(colon.end())
            break
    if output := _pattern(_OUTPUT_WITHIN).search(line):
        starts.append(output.start())
    return min(starts)
