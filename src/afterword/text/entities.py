"""Rule-based entity extraction: paths, identifiers, services, products and tags."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache

from afterword.records import Edge
from afterword.text.stopwords import COMMON_WORDS, FUNCTION_CHARACTERS, STOP_WORDS

MAX_ENTITIES = 24
MAX_LENGTH = 120

_LATIN = r"0-9A-Za-z_\u00c0-\u024f"
_TOKEN = (
    r"`(?P<code>[^`]{1,120})`(?!`)|```+[a-z+-]*"
    rf"|(?P<word>[{_LATIN}~.@#/\\$-][{_LATIN}.@#/\\:+~%?&=$-]*)"
)
_CHINESE_TAG = r"(?<![^\s，。；、（(])#[^\W\d][\w-]{0,19}(?![\w-])"
_CHINESE_ROLE = "服务(?![器端商])|系统|模块|平台|网关|中心|集群"
_CHINESE_BREAK = (
    "重启|部署|调用|依赖|使用|修改|启动|停止|访问|连接|升级|迁移|通过|负责|检查|更新|发布|上线|所有"
    "|整个|其他|当前|现在|目前|今天|昨天|如果|因为|所以|但是|提供|新增|导致|属于|[从到对向将由为及跟该此各每]"
)
_CHINESE_KINDS = (
    "操作 文件 分布式 后端 前端 后台 本地 远程 线上 外部 内部 第三方 公共 相关 数据 生产"
)

# Names that are known whatever their case and position in the sentence.
_PRODUCTS = """
    airflow android angular ansible argocd aws azure bazel bigquery c# c++ cassandra celery
    clickhouse cloudflare cmake cypress datadog debian deno django docker dynamodb elasticsearch
    esbuild eslint etcd fastapi figma firebase gcp git github gitlab golang gradle grafana graphql
    grpc istio java javascript jenkins jest jira k8s kafka kibana kotlin kubectl kubernetes laravel
    linux macos mariadb maven memcached minio mongo mongodb mypy mysql nginx nodejs npm numpy nuxt
    okta openssl playwright pnpm postgres postgresql prisma prometheus protobuf pydantic pytest
    python pytorch rabbitmq redis ruff s3 sqlalchemy sqlite supabase svelte tailwind tensorflow
    terraform typescript ubuntu uv vercel vite vitest vue webpack zookeeper
"""
# Names that are also words, so they need their capital.
_CAPITALIZED_PRODUCTS = """
    chrome flask flutter helm poetry rails react ruby rust safari sentry slack snowflake spark
    stripe swift vault windows yarn
"""
_ROLES = "service api server worker gateway database db queue cluster pipeline daemon bucket"
_LAST_PARTS = f"""
    {_ROLES} svc app web ui cli sdk lib core client proxy job bot backend frontend admin agent cache
    config consumer controller operator plugin runner scheduler utils prod staging dev
    indexer importer exporter parser processor manager handler router loader builder crawler
    collector dispatcher producer publisher notifier mailer renderer resolver engine store
"""
_QUALIFIERS = """
    self multi non per cross full in end external internal public private local remote main whole
    entire single separate real current existing previous second third shared upstream downstream
    web rest http production prod staging test dev background underlying running
"""
_ROOTS = "src lib app apps docs tests scripts packages services cmd pkg bin config internal origin"
_NOT_NAMES = """
    monday tuesday wednesday thursday friday saturday sunday
    mondays tuesdays wednesdays thursdays fridays saturdays sundays
    january february march april june july
    august september october november december english chinese true false none null nil note todo
    fixme api url uri id ui pm fyi asap btw imo lgtm tbd wip eta error warn info debug fail pass
    e.g i.e a.m p.m u.s etc vs mr mrs ms dr step avoid stop post
"""
_DIRECTIVES = "include define ifdef ifndef endif pragma region endregion"
_ALIASES = {"postgresql": "postgres", "k8s": "kubernetes", "mongo": "mongodb", "node.js": "nodejs"}

_pattern: Callable[[str], re.Pattern[str]] = cache(re.compile)


def entities(text: str) -> list[str]:
    """Return the first `MAX_ENTITIES` distinct entities in `text`, each as first spelled."""
    found: dict[str, str] = {}
    for name in _names(text):
        if len(name) <= MAX_LENGTH and (key := entity_key(name)):
            found.setdefault(key, name)
            if len(found) == MAX_ENTITIES:
                break
    return list(found.values())


def entity_key(name: str) -> str:
    """Normalize a name: `BillingService`, `billing-service` and "the billing service" are equal."""
    key = " ".join(unicodedata.normalize("NFKC", name).casefold().strip().strip("`").split())
    key = key.removeprefix("the ").removeprefix("#").removesuffix("()").replace("\\", "/")
    if "/" in key:
        key = key.removeprefix("./").rstrip("/")
    # Files that differ by a dash are different files, and `_run` is not `run`.
    if "/" not in key and "." not in key:
        inner = key.lstrip("_-")
        key = key[: len(key) - len(inner)] + _pattern("[ _-]").sub("", inner)
    return _ALIASES.get(key, key)


def _names(text: str) -> Iterator[str]:
    for line in text.splitlines():
        if line.isascii():
            yield from (name for _, name in _latin_names(line))
        else:
            yield from (name for _, name in sorted([*_latin_names(line), *_chinese_names(line)]))


def _latin_names(line: str) -> Iterator[tuple[int, str]]:
    tokens = list(_pattern(_TOKEN).finditer(line))
    words = [(token["word"] or "").rstrip(".:?") for token in tokens]

    def joined(index: int) -> bool:
        """Whether one space alone separates this word and the next."""
        if index < 0 or index + 1 >= len(tokens):
            return False
        return line[tokens[index].start() + len(words[index]) : tokens[index + 1].start()] == " "

    # In a heading or in all-caps text every word has a capital, so that is no evidence of a name.
    is_title = len(words) > 2 and line.isascii() and not any(w.islower() and w[3:] for w in words)
    is_title = is_title and sum(word[:1].isupper() for word in words) > 2
    resume, plain = 0, _plain_words()
    for index, (token, word) in enumerate(zip(tokens, words, strict=True)):
        if word in plain and not line.startswith("()", token.end()):
            continue
        start = token.start()
        if token["code"]:
            yield from ((start, name) for name in _names_in_backticks(token["code"].strip()))
        elif index < resume or not word:
            continue
        elif name := _name_by_shape(word, called=line.startswith("()", token.end())):
            yield start, name
        elif _is_ordinary(word) or not word.replace("-", "").isalpha():
            continue
        elif joined(index) and index and _is_service(*words[index - 1 : index + 2]):
            resume = index + 2
            yield start, f"{word} {words[index + 1]}"
        elif is_title or "-" in word:
            continue
        elif word.isupper() and 1 < len(word) <= 5:
            yield start, word
        elif word.istitle() and len(word) > 2 and not _opens_sentence(line, start):
            resume = index + 1
            while joined(resume - 1) and words[resume].istitle() and words[resume].isalpha():
                if _is_ordinary(words[resume]):
                    break
                resume += 1
            yield start, " ".join(words[index:resume])


def _names_in_backticks(code: str) -> Iterator[str]:
    if "://" in code or code.lower() in _words(_NOT_NAMES):
        return
    if name := _name_by_shape(code, called=True) if " " not in code else None:
        yield name
    elif _pattern(r"-{0,2}[^\W\d][\w-]+(?: [a-z][\w:-]*){0,2}").fullmatch(code):
        if not _is_noise(code):
            yield code
    else:
        yield from (name for _, name in _latin_names(code))


def _name_by_shape(word: str, *, called: bool = False) -> str | None:
    """Return the name in a word whose form alone makes it an entity, in any context."""
    if word.isalpha() and (word.islower() or word.istitle() or word.isupper()):
        is_known = word.lower() in _words(_PRODUCTS)
        is_known |= word.istitle() and word.lower() in _words(_CAPITALIZED_PRODUCTS)
        return word if is_known or (called and len(word) > 1) else None
    if "://" in word or word.startswith("www.") or "@" in word[1:] or len(word) > 2 * MAX_LENGTH:
        return None
    # What follows is a value, a query or a line number.
    word = str(_pattern(r"[=?]|:\d|#L\d|\(\)").split(word)[0]).lstrip("$").removeprefix("...")
    if not _pattern(r"[\w~.@#/\\:+-]+").fullmatch(word) or _is_noise(word):
        return None
    if word.lower() in _words(_PRODUCTS):
        return word
    if word[0] == "#":
        is_tag = _pattern(r"#(?![\da-fA-F]{3}(?:[\da-fA-F]{3})?$)[^\W\d][\w/-]+").fullmatch(word)
        return word if is_tag and word[1:] not in _words(_DIRECTIVES) else None
    is_name = _is_path(word) if "/" in word or "\\" in word else _is_identifier(word)
    return word if is_name else None


def _is_path(word: str) -> bool:
    """Whether a word with slashes is a path, unlike "and/or" or "read/write/delete"."""
    parts = word.replace("\\", "/").split("/")
    return (
        _pattern(r"/\w\w|[~.@]|[A-Za-z]:[/\\]").match(word) is not None
        or _pattern(r"\.[A-Za-z]\w{0,9}$|\w\w/$").search(word) is not None
        or parts[0] in _words(_ROOTS)
        or (word[0].isalpha() and len(parts) > 1 and "_" in word)
    )


def _is_identifier(word: str) -> bool:
    if "." in word or "::" in word:
        # A capital after the only dot is more often a sentence that lacks its space.
        first, _, rest = word.partition(".")
        if first.islower() and rest.istitle() and _is_ordinary(rest):
            return False
        dotted = _pattern(r"[\w-]*(?:(?:\.|::)[\w-]+)*(?:\.|::)[^\W\d][\w-]*").fullmatch(word)
        return dotted is not None and word.lower() not in _words(_NOT_NAMES)
    if "_" in word:
        return "_" in word.strip("_") or (word.startswith("__") and word.endswith("__"))
    if "-" in word:
        first, *_, last = word.lower().split("-")
        if not first[:1].isalpha() or first in _words(_QUALIFIERS) or first in STOP_WORDS:
            return first in ("web", "prod", "staging", "dev") and last in _words(_LAST_PARTS)
        if first in _words(_PRODUCTS) or first in _words(_CAPITALIZED_PRODUCTS):
            return not last.endswith(("ed", "like", "only", "specific", "style"))
        return last in _words(_LAST_PARTS) or (word.count("-") > 1 and last.isdigit())
    is_camel_case = _pattern(r"[a-z]\d*[A-Z]|[A-Z]{2}[a-z]{2}").search(word) is not None
    return is_camel_case and word.isalnum() and word[0].isalpha()


def _is_noise(word: str) -> bool:
    """Whether the word is a number, a version, a hash or a random key."""
    return (
        _pattern(r"[^\W\d_]").search(word) is None
        or _pattern(r"v?\d+(?:\.[\dx]+)+(?:-?[a-z]+[.\d]*)?|(?=.*\d)[\da-f-]{7,}").fullmatch(word)
        is not None
        or (word.isalnum() and len(_pattern(r"\d+").findall(word)) > 2)
    )


def _is_service(before: str, name: str, role: str) -> bool:
    if role.lower() not in _words(_ROLES) or name.lower() in _words(_QUALIFIERS):
        return False
    return before.lower() in ("the", "our") and not name.endswith("ed") and "-" not in name


def _is_ordinary(word: str) -> bool:
    return word.lower() in _ordinary_words()


@cache
def _ordinary_words() -> frozenset[str]:
    return _words(_NOT_NAMES).union(STOP_WORDS, COMMON_WORDS)


@cache
def _plain_words() -> frozenset[str]:
    """Return the common words that, in lower case, are entities only as calls: `run()`."""
    return frozenset(filter(str.isalpha, _ordinary_words())) - _words(_PRODUCTS)


def _opens_sentence(line: str, start: int) -> bool:
    before = line[max(0, start - 8) : start].rstrip(" \t*_")
    if before.endswith(("[x]", "[X]")) or not before:
        return True
    return not (before[-1].isalnum() or before[-1] in ",`、，")


def _chinese_names(line: str) -> Iterator[tuple[int, str]]:
    if "#" in line:
        for tag in _pattern(_CHINESE_TAG).finditer(line):
            if not tag[0].isascii():
                yield tag.start(), tag[0]
    for role in _pattern(_CHINESE_ROLE).finditer(line):
        before = line[max(0, role.start() - 8) : role.start()]
        length = 0
        for character in reversed(before):
            if not "\u4e00" <= character <= "\u9fff" or character in FUNCTION_CHARACTERS:
                break
            length += 1
        run = before[len(before) - length :]
        name = _pattern(f"{_CHINESE_BREAK}|{_CHINESE_ROLE}").split(run)[-1]
        # With no sign of where the name begins, it is most often one word of two characters.
        name = name if len(name) <= 4 else name[-2:]
        if len(name) > 1 and not name.endswith(tuple(_words(_CHINESE_KINDS))):
            yield role.start() - len(name), name + role[0]


@cache
def _words(listing: str) -> frozenset[str]:
    return frozenset(listing.split())


def endpoint_keys(edge: Edge) -> frozenset[str]:
    """Return the entity keys of an edge's two ends."""
    return frozenset((entity_key(edge.source), entity_key(edge.target)))
