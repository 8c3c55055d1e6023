import pytest

from afterword.text.entities import entities, entity_key


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("See src/app/main.py:42, then ./run.sh.", ["src/app/main.py", "./run.sh"]),
        (r"Edit C:\work\app.ini or ~/.zshrc or .env", [r"C:\work\app.ini", "~/.zshrc", ".env"]),
        ("getUser calls load_user and os.path.join", ["getUser", "load_user", "os.path.join"]),
        ("Set MAX_RETRIES=3 in HTTPServer, then flush()", ["MAX_RETRIES", "HTTPServer", "flush"]),
        ("Run `make test`, `retry`, `--force`, not `true`", ["make test", "retry", "--force"]),
        ("`cat a/b.txt | wc -l`", ["a/b.txt"]),
        ("Redis backs billing-api in eu-west-1", ["Redis", "billing-api", "eu-west-1"]),
        ("The billing service talks to Acme Ledger.", ["billing service", "Acme Ledger"]),
        ("we sign JWT with C++ and postgres", ["JWT", "C++", "postgres"]),
        ("重启订单服务后，支付网关连不上Redis", ["订单服务", "支付网关", "Redis"]),
        ("配置在config/app.yaml里", ["config/app.yaml"]),
        ("#infra and #性能 but not #12 or #fff", ["#infra", "#性能"]),
        ("```python\nuser_id = 1\n```", ["user_id"]),
        ("billing-api, BillingApi and billing_api", ["billing-api"]),
    ],
)
def test_names(text, names):
    assert entities(text) == names


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Deploys happen on Friday. Nobody minds, e.g. when I am away.",
        "A well-known, self-service and/or read/write/delete follow-up",
        "1.2.3 v2.0 3.14 2024-03-05 10:30 1/2 1_000 9b94f3a 10MB",
        "https://example.test/some_path/fooBar?utm_source=x and me@example.test",
        "## Getting Started With Releases",
        "- Prefer tabs: Spaces are NEVER right",
        "the new service and the whole database",
        "这个服务在服务器的操作系统上",
        "a_" * 100,
    ],
)
def test_not_names(text):
    assert entities(text) == []


def test_keeps_the_first_24():
    names = [f"name_{number}" for number in range(40)]
    assert entities(" ".join(names)) == names[:24]


@pytest.mark.parametrize(
    "spellings",
    [
        ["BillingService", "billing-service", "the Billing  service", "`billing_service`"],
        ["./src/app/", r"src\app"],
        ["flush()", "#flush", "ＦＬＵＳＨ"],
        ["PostgreSQL", "postgres"],
    ],
)
def test_spellings_of_one_entity(spellings):
    (key,) = set(map(entity_key, spellings))
    assert entity_key(key) == key


def test_different_entities():
    names = ["C", "C#", "C++", "a/bc", "ab/c", "a_b.py", "ab.py", "run", "_run"]
    assert len(set(map(entity_key, names))) == len(names)
