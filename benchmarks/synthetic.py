"""Generates any amount of realistic text, deterministically for a seed and its sources."""

import math
import random
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta

from benchmarks.sandbox import Record

CHINESE_SHARE = 0.15
SHORT_PROMPT_WORDS = 16  # With a name or two, about 30 tokens.

_CHINESE = re.compile("[\u4e00-\u9fff]")
_CHINESE_TOKEN = re.compile("[!-~]+|.")
_WORD = re.compile(r"\S{1,40}\s{0,2}")
_SYLLABLES = [first + second for first in "bcdfghklmnprstvz" for second in "aeiou"]
_NAME_SHAPES = ("{}_{}", "{}{}", "src/{}/{}.py", "{}-{}", "{}.{}()")
_NEW_NAME_PROBABILITY = 0.3
_KINDS = ("fact", "decision", "failure", "preference")
_HISTORY_BEGINS = datetime(2024, 1, 1, tzinfo=UTC)
_HISTORY_SPAN = timedelta(days=700)


class Chain:
    """A Markov chain that copies a few tokens, then jumps to another use of the last one."""

    def __init__(self, texts: Iterable[str], token: re.Pattern[str]) -> None:
        self._tokens = [each for text in texts for each in token.findall(text + " ")]
        self._after: dict[str, list[int]] = defaultdict(list)
        for position, each in enumerate(self._tokens, start=1):
            self._after[each].append(position % len(self._tokens))

    def walk(self, rng: random.Random, length: int) -> list[str]:
        tokens: list[str] = []
        position = rng.randrange(len(self._tokens))
        while len(tokens) < length:
            tokens += self._tokens[position : position + rng.randint(2, 5)]
            position = rng.choice(self._after[tokens[-1]])
        return tokens[:length]


class Sources:
    """Chains for what people write, what assistants reply, and Chinese."""

    def __init__(self, records: Sequence[Record]) -> None:
        english = [record for record in records if not _CHINESE.search(record["text"])]
        chinese = (record["text"] for record in records if _CHINESE.search(record["text"]))
        self.prompts = Chain((r["text"] for r in english if r.get("role") != "assistant"), _WORD)
        self.replies = Chain((r["text"] for r in english if r.get("role") == "assistant"), _WORD)
        self.chinese = Chain(chinese, _CHINESE_TOKEN)


class Writer:
    """Generates memories, messages and prompts, and never the same text twice."""

    def __init__(self, sources: Sources, seed: str) -> None:
        self._sources = sources
        self._seed = seed
        self._rng = random.Random(seed)
        self._names_used: list[str] = []
        self._written: set[str] = set()

    def memories(self, count: int) -> Iterator[Record]:
        for number in range(count):
            chain, names = self._topic(2)
            yield {
                "ref": f"{self._seed}-{number}",
                "title": " ".join(self._text(chain, names, 6).split())[:80],
                "text": self._text(chain, names, 12 + self._length(25, 0.5, 120)),
                "kind": self._rng.choice(_KINDS),
            }

    def messages(self, count: int) -> Iterator[Record]:
        session_ends = 0
        for number in range(count):
            if number == session_ends:
                session_ends += 2 * self._length(9, 1.0, 200)
                session = f"{self._seed}-{number}"
                chain, names = self._topic(8)
                time = _HISTORY_BEGINS + _HISTORY_SPAN * number / count
            time += timedelta(seconds=self._rng.randint(5, 240))
            if number % 2 == 0:
                role, text = "user", self._text(chain, names, 3 + self._length(12, 1.0, 800))
            else:
                replies = self._sources.replies if chain is self._sources.prompts else chain
                role, text = "assistant", self._text(replies, names, self._length(80, 0.9, 1500))
            yield {"session": session, "role": role, "time": time.isoformat(), "text": text}

    def short_prompts(self, count: int, subjects: Sequence[Record]) -> list[str]:
        """Return prompts, of which every second quotes one of the `subjects` to get a hit."""
        prompts = []
        for number in range(count):
            length = self._rng.randint(5, SHORT_PROMPT_WORDS)
            if number % 2:
                prompts.append(self._text(*self._topic(1), length))
            else:
                subject = subjects[number // 2 % len(subjects)]
                text = f"{subject['title']} {subject['text']}"
                tokens = (_CHINESE_TOKEN if _CHINESE.search(text) else _WORD).findall(text)
                start = self._rng.randrange(4)
                prompts.append("".join(tokens[start : start + length]).strip())
        return prompts

    def long_prompts(self, count: int) -> list[str]:
        """A request and a paste of 50 to 20,000 words, evenly spread on a log scale."""
        prompts = []
        for number in range(count):
            words = round(50 * 400 ** (number / max(count - 1, 1)))
            chain, names = self._topic(8)
            if number % 2:
                paste = self._text(self._sources.replies, names, words)
            else:
                paste = "Traceback (most recent call last):\n" + "\n".join(
                    f'  File "{self._name()}", line {self._rng.randrange(900)}, in {self._name()}'
                    for _ in range(words // 6)
                )
            prompts.append(f"{self._text(chain, names, 15)}\n\n{paste}")
        self._rng.shuffle(prompts)
        return prompts

    def _topic(self, names: int) -> tuple[Chain, list[str]]:
        is_chinese = self._rng.random() < CHINESE_SHARE
        chain = self._sources.chinese if is_chinese else self._sources.prompts
        return chain, [self._name() for _ in range(names)]

    def _text(self, chain: Chain, names: Sequence[str], words: int) -> str:
        length = words * 3 // 2 if chain is self._sources.chinese else words
        while True:
            tokens = chain.walk(self._rng, length)
            for _ in range(int(words / 20 + self._rng.random())):
                name = self._rng.choice(names) if self._rng.random() < 0.6 else self._name()
                tokens[self._rng.randrange(length)] = f"{name} "
            text = "".join(tokens).strip()
            if text and text not in self._written:
                self._written.add(text)
                return text
            length += 1

    def _name(self) -> str:
        """Draw a name by Simon's process, which gives Zipf's law and a growing vocabulary."""
        if self._names_used and self._rng.random() > _NEW_NAME_PROBABILITY:
            name = self._rng.choice(self._names_used)
        else:
            parts = ("".join(self._rng.choices(_SYLLABLES, k=size)) for size in (3, 2))
            name = self._rng.choice(_NAME_SHAPES).format(*parts)
        self._names_used.append(name)
        return name

    def _length(self, median: int, spread: float, maximum: int) -> int:
        return max(1, min(maximum, round(self._rng.lognormvariate(math.log(median), spread))))
