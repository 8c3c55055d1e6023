"""The relay over real HTTP."""

import http.client
from base64 import b64decode
from contextlib import closing

import pytest
from support.relay import PASSWORD, on_both, on_postgresql

from afterword.relay import policy, tables
from afterword.relay.accounts import Accounts
from afterword.relay.errors import Refusal
from afterword.sync import transport

ADA = {"account": "ada", "password": PASSWORD, "device": "laptop"}


def put(client, route, content=b"x"):
    return client.put(f"/v1/{route}", content=content).status_code


def pulled(client, device):
    return [b64decode(x["body"]) for x in client.get(f"/v1/streams/{device}").json()["batches"]]


def test_the_relay_and_the_protocol_agree_on_sizes_and_names():
    assert (policy.MAX_BATCH_BYTES, policy.NAME_PATTERN) == (
        transport.MAX_BATCH_BYTES,
        transport.NAME_PATTERN,
    )


@on_both
def test_a_stream_takes_repeats_but_no_holes_and_no_changes(relay):
    ada = relay.client(relay.replica(), relay.issue_token())
    tries = [(2, b"two"), (1, b"one"), (1, b"one"), (1, b"other"), (3, b"three"), (2, b"two")]
    answers = [put(ada, f"streams/a/{number}", body) for number, body in tries]
    assert answers == [409, 204, 204, 409, 409, 204]
    assert ada.get("/v1/streams").json() == {"a": 2}
    assert pulled(ada, "a") == [b"one", b"two"]
    assert relay.rows(tables.accounts)[0].used_bytes == 6 + 2 * policy.ROW_BYTES
    assert {put(ada, x) for x in ("streams/a/0", f"streams/a/{2**70}", "streams/A%00/1")} == {422}


@on_both
def test_one_account_cannot_reach_the_data_of_another(relay):
    url, hers, his = relay.replica(), relay.issue_token("ada"), relay.issue_token("bob")
    ada, bob = relay.client(url, hers), relay.client(url, his)
    assert {put(ada, x, b"hers") for x in ("streams/a/1", "streams/a/2", "keyrings/k")} == {204}
    assert bob.get("/v1/streams").json() == bob.get("/v1/keyrings").json() == {}
    assert pulled(bob, "a") == []
    assert [each["id"] for each in bob.get("/v1/devices").json()] == [his.id]

    assert {put(bob, x, b"his") for x in ("streams/a/1", "keyrings/k", "keyrings/k")} == {204}
    assert put(bob, "streams/a/2", b"his") == put(bob, "streams/a/3", b"his") == 204
    bob.delete(f"/v1/devices/{hers.id}")
    assert pulled(ada, "a") == [b"hers", b"hers"]
    assert ada.get("/v1/streams").json() == {"a": 2}
    assert b64decode(ada.get("/v1/keyrings").json()["k"]) == b"hers"


def test_every_route_but_the_ways_in_needs_a_token(relay):
    stranger = relay.client(relay.replica())
    public = {
        (method, path)
        for path, methods in stranger.get("/openapi.json").json()["paths"].items()
        for method in methods
        if stranger.request(method, path.replace("{", "").replace("}", "")).status_code != 401
    }
    assert public == {("post", "/v1/accounts"), ("post", "/v1/devices"), ("get", "/health")}


@on_both
def test_an_invitation_works_once_and_no_secret_is_stored(relay):
    guest, code, second = relay.client(relay.replica()), relay.invite(), relay.invite()
    expired = Accounts(relay.engine, policy.Policy(), clock=lambda: 0).invite()

    def register(account, invitation):
        return guest.post("/v1/accounts", json=ADA | {"account": account, "invitation": invitation})

    assert register("ada", "").status_code == register("ada", expired).status_code == 403
    token = register("ada", code).json()["token"]
    assert register("bob", code).status_code == 403
    assert register("ada", second).status_code == 409
    assert not [x for x in (token, PASSWORD, second) if x.encode() in relay.everything()]
    assert relay.rows(tables.accounts)[0].password_hash.startswith("$argon2id$")
    assert register("bob", second).status_code == 201


def test_open_registration_needs_only_a_valid_password_and_repeats_none(relay):
    guest = relay.client(relay.replica(open_registration=True))
    short = guest.post("/v1/accounts", json=ADA | {"password": "hunter2"})
    assert (short.status_code, "hunter2" in short.text, "12" in short.text) == (422, False, True)
    assert guest.post("/v1/accounts", json=ADA).status_code == 201
    wrong = guest.post("/v1/devices", json=ADA | {"password": "wrong"})
    unknown = guest.post("/v1/devices", json=ADA | {"account": "nobody"})
    assert (wrong.status_code, wrong.text) == (403, unknown.text)


@on_postgresql
def test_a_revoked_device_is_refused_at_once_on_every_replica(relay):
    urls, lost = [relay.replica(), relay.replica()], relay.issue_token(device="lost")
    clients = [relay.client(url, lost) for url in urls]
    assert [each.get("/v1/streams").status_code for each in clients] == [200, 200]
    relay.client(urls[0], relay.issue_token()).delete(f"/v1/devices/{lost.id}")
    assert [each.get("/v1/streams").status_code for each in clients] == [401, 401]


@on_postgresql
def test_rates_and_quotas_apply_across_replicas(relay):
    limits = {"requests_per_minute": 4, "quota_bytes": 2 * (1000 + policy.ROW_BYTES)}
    one, two = (relay.client(relay.replica(**limits), relay.issue_token()) for _ in range(2))
    assert put(one, "streams/a/1", bytes(1000)) == put(two, "streams/b/1", bytes(1000)) == 204
    assert put(one, "streams/a/2") == put(two, "keyrings/k") == 507
    refused = one.get("/v1/streams")
    assert refused.status_code == 429
    assert 0 < int(refused.headers["Retry-After"]) <= 60
    assert (
        relay.client(one.base_url, relay.issue_token("bob")).get("/v1/streams").status_code == 200
    )


@on_postgresql
def test_failed_logins_are_limited_across_replicas(relay):
    relay.issue_token()
    one, two = (relay.client(relay.replica(failed_logins_per_account=2)) for _ in range(2))
    tries = [(one, PASSWORD)] * 3 + [(one, "wrong"), (two, "wrong"), (two, PASSWORD)]
    answers = [x.post("/v1/devices", json=ADA | {"password": word}) for x, word in tries]
    assert [each.status_code for each in answers] == [201, 201, 201, 403, 403, 429]


@pytest.mark.parametrize(("proxies", "second"), [([], 429), (["127.0.0.1"], 403)])
def test_logins_are_limited_by_an_address_that_only_a_named_proxy_can_give(relay, proxies, second):
    guest = relay.client(relay.serve(relay.app(logins_per_address=1), proxies))
    answers = [
        guest.post("/v1/devices", json=ADA, headers={"X-Forwarded-For": address}).status_code
        for address in ("2001:db8:1::1", "2001:db8:2::1", "2001:db8:2::2")
    ]
    assert answers == [403, second, 429]


@on_both
def test_a_limit_ends_with_its_window(relay):
    token, now = relay.issue_token().token, [1000]
    accounts = Accounts(relay.engine, policy.Policy(requests_per_minute=1), lambda: now[0])
    accounts.authenticate(token)
    now[0] += 59
    with pytest.raises(Refusal, match="in 1 s"):
        accounts.authenticate(token)
    now[0] += 1
    assert accounts.authenticate(token).account == "ada"


def test_devices_streams_and_keyrings_are_bounded_in_number(relay):
    ada = relay.client(relay.replica(devices=1, streams=1, keyrings=1), relay.issue_token())
    routes = ["streams/a/1", "streams/b/1", "keyrings/a", "keyrings/b", "keyrings/a"]
    assert [put(ada, route) for route in routes] == [204, 507, 204, 507, 204]
    assert "too many devices" in ada.post("/v1/devices", json=ADA).text


@pytest.mark.parametrize(
    ("request_line", "header", "sent", "status"),
    [
        ("PUT /v1/streams/a/1", ("Content-Length", policy.MAX_BATCH_BYTES + 1), b"", 413),
        ("PUT /v1/keyrings/k", ("Content-Length", policy.MAX_KEYRING_BYTES + 1), b"", 413),
        ("POST /v1/devices", ("Transfer-Encoding", "chunked"), b"ffff\r\n" + bytes(9000), 413),
        ("PUT /v1/streams/a/1", ("Content-Length", 10), b"half", 408),
    ],
    ids=["batch", "keyring", "undeclared", "stalled"],
)
def test_a_body_is_refused_before_it_has_all_come(relay, request_line, header, sent, status):
    url = relay.replica(body_seconds=0.1 if status == 408 else 30)
    with closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=30)) as link:
        link.putrequest(*request_line.split())
        link.putheader("Authorization", f"Bearer {relay.issue_token().token}")
        link.putheader(*header)
        link.endheaders(sent)
        assert link.getresponse().status == status


def test_the_docs_page_loads_nothing(relay):
    guest = relay.client(relay.replica())
    page = guest.get("/docs").text
    assert "PUT /v1/streams/{device}/{number}" in page
    assert not [each for each in ("//", "<script", "<link", "src=") if each in page]
    assert guest.get("/redoc").status_code == 404


@on_postgresql
def test_health_follows_the_database(relay):
    guest = relay.client(relay.replica())
    assert guest.get("/health").json() == {"status": "ok"}
    with relay.engine.begin() as connection:
        connection.exec_driver_sql(
            "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
    assert [guest.get("/health").status_code for _ in range(2)] == [503, 200]
