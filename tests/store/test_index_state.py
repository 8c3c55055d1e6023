"""The analyzer's digest follows its sources, so that no edit leaves an old index in use."""

import ast
import hashlib
import json
import shutil
from pathlib import Path

import pytest

from afterword import text
from afterword.store.index_state import ANALYZER_DIGESTS
from afterword.store.search_index import terms_with_concepts
from afterword.text import tokenize
from afterword.text.caches import clear_caches
from afterword.text.entities import entities, entity_key

TEXT = Path(text.__file__).parent
MODULES = ("tokenize.py", "stopwords.py", "languages.py", "synonyms.py", "entities.py")
# One example of each rule. Add one for a new rule, since its logic may bring no new literal.
SAMPLE = """
The deploys were rolled back, and we're retrying failed unit-tests on Kubernetes with `make test`.
BillingService calls the payment gateway through parseHTTPResponse() and retry_count in src/app.py.
Use C++, C# and Node 22.1.0 or v1.2.x; see https://example.com/a?b=1, ~/.config/app and/or #infra.
Café, Straße, ＡＰＩ, x9Kq2LmZ8pWv3Rt, 9fceb02d0ae598e, MAX_RETRIES, web-shop-2, Acme Cloud, 512 MiB
On Mondays the search-indexer runs.
A Heading With Capitals
部署前必须先重启订单服务并清理Redis缓存 #发布 キャッシュ 배포 𠀀𠀁
Запускай миграции для новой базы: الترحيلات, डेटाबेस की तालिकाएँ
"""


def analyzer_digest(folder):
    """Hash the analyzer's literals, its synonyms, and its output for `SAMPLE`.

    Comments, docstrings, names and layout are left out, so that tidying reindexes nothing.
    """
    lines = (folder / "synonyms.txt").read_text(encoding="utf-8").splitlines()
    inputs = [
        [literals(folder / name) for name in MODULES],
        [line for line in lines if line and not line.startswith("#")],
        terms_with_concepts(SAMPLE),
        sorted(terms_with_concepts("Las migraciones no se ejecutan los viernes")[0]),
        [(name, entity_key(name)) for line in SAMPLE.splitlines() for name in entities(line)],
    ]
    return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:16]


def literals(module):
    nodes = list(ast.walk(ast.parse(module.read_bytes())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = (x.value for x in nodes if isinstance(x, ast.Constant) and x not in docstrings)
    return sorted({repr(value) for value in constants if value and type(value) in (str, int)})


def test_the_last_digest_is_that_of_the_analyzer():
    digest = analyzer_digest(TEXT)
    assert ANALYZER_DIGESTS[-1] == digest, (
        f'The analyzer has changed. Append "{digest}" to ANALYZER_DIGESTS in store/index_state.py.'
    )


@pytest.mark.parametrize(
    ("name", "old", "new", "matters"),
    [
        ("synonyms.txt", "canary, ", "canary, dark launch, ", True),
        ("stopwords.py", " yourselves", " yourselves whilst", True),
        ("tokenize.py", "MAX_TERM_LENGTH = 48", "MAX_TERM_LENGTH = 64", True),
        ("entities.py", " zookeeper", " zookeeper zig", True),
        ("synonyms.txt", "# Releases", "# Shipping", False),
        ("tokenize.py", "_stem", "_stemmed", False),
        ("tokenize.py", '"""Return', '"""Give', False),
    ],
)
def test_an_edit_changes_the_digest_unless_it_only_tidies(tmp_path, name, old, new, matters):
    for each in (*MODULES, "synonyms.txt"):
        shutil.copy(TEXT / each, tmp_path)
    source = (TEXT / name).read_text(encoding="utf-8")
    assert old in source
    (tmp_path / name).write_text(source.replace(old, new), encoding="utf-8")
    assert (analyzer_digest(tmp_path) != analyzer_digest(TEXT)) is matters


def test_a_change_of_logic_alone_changes_the_digest(monkeypatch):
    before = analyzer_digest(TEXT)
    monkeypatch.setattr(tokenize, "_split_camel_case", lambda piece: [])
    clear_caches()
    after = analyzer_digest(TEXT)
    clear_caches()
    assert after != before
