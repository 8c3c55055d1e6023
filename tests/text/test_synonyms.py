import re
from pathlib import Path

import pytest

from afterword.text import synonyms
from afterword.text.synonyms import synonym_groups, synonym_keys
from afterword.text.tokenize import terms

LINES = Path(synonyms.__file__).with_name("synonyms.txt").read_text(encoding="utf-8").splitlines()
GROUPS = [line.split(", ") for line in LINES if line and line[0] not in "#!"]


def test_keys_are_plain_and_distinct():
    keys = [group[0] for group in GROUPS]
    assert len(set(keys)) == len(keys) >= 300
    assert [key for key in keys if not re.fullmatch("[a-z0-9]+", key)] == []


def test_every_entry_finds_its_group_and_has_terms():
    assert [
        word for group in GROUPS for word in group if not synonym_groups(word).get(group[0])
    ] == []


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("We shipped it", ["deploy"]),
        ("怎么上线", ["deploy"]),
        ("K8s上的数据库", ["kubernetes", "database"]),
        ("ＤＢ", ["database"]),
        ("caching retries", ["cache", "retry"]),
        ("logging", ["log"]),
        ("DATABASE_URL", ["database", "url"]),
        ("clearRedisCache", ["cache"]),
        ("PostgreSQL", ["postgres"]),
        ("open pull requests", ["pr"]),
        ("rate-limited", ["ratelimit"]),
        ("pull. Request", ["pull", "request"]),
        ("服务器", ["server"]),
        ("单元测试", ["test", "unittest"]),
        ("the product contains an author's shipping note", []),
        ("产生成本", []),
        ("", []),
    ],
)
def test_mentions(text, keys):
    assert list(synonym_groups(text)) == keys


def test_gives_the_terms_of_every_word_that_matched_once():
    assert synonym_groups("Deploying a release, deploying 部署") == {
        "deploy": tuple(terms("deploying release 部署"))
    }


def test_the_keys_alone_are_the_same():
    text = "The ｄｂ pull request broke 数据库 login, and the DB again"
    assert synonym_keys(text) == list(synonym_groups(text)) != []
