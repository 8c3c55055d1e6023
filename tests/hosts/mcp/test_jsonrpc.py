"""The JSON-RPC peer, over pipes in this process."""

import asyncio
import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from afterword.hosts.mcp import jsonrpc


class Client:
    def __init__(self, requests, responses):
        self._requests, self._responses = requests, responses

    def send(self, line="", **message):
        self._requests.write((line or json.dumps(message)).encode() + b"\n")

    def receive(self):
        return json.loads(self._responses.readline())


@pytest.fixture
def client(monkeypatch):
    async def handle(method, params):
        if method == "refuse":
            raise jsonrpc.RpcError(jsonrpc.INVALID_PARAMS, "No such tool")
        if method == "crash":
            raise KeyError("the words of a memory")
        if method == "ask":
            return {"answer": await peer.request({"method": "roots/list"}, params["seconds"])}
        return params

    with ExitStack() as stack:
        (incoming, requests), (responses, outgoing) = (
            [stack.enter_context(os.fdopen(x, mode, 0)) for x, mode in ends]
            for ends in (zip(os.pipe(), ("rb", "wb"), strict=True) for _ in range(2))
        )
        monkeypatch.setattr(jsonrpc, "_private_pipes", lambda: (incoming, outgoing))
        peer = jsonrpc.Peer(handle)
        running = stack.enter_context(ThreadPoolExecutor()).submit(asyncio.run, peer.run())
        yield Client(requests, responses)
        requests.close()
        running.result(60)


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("{", jsonrpc.PARSE_ERROR),
        ('{"id": 1, "method": 5}', jsonrpc.INVALID_REQUEST),
        ('{"id": 1, "method": "echo", "params": [1]}', jsonrpc.INVALID_REQUEST),
        ('{"id": 1, "method": "refuse"}', jsonrpc.INVALID_PARAMS),
        ('{"id": 1, "method": "crash"}', jsonrpc.INTERNAL_ERROR),
    ],
)
def test_an_error_is_answered_and_the_next_request_is_served(client, line, code):
    client.send(line)
    error = client.receive()["error"]
    assert error["code"] == code and "words" not in error["message"]
    client.send(" ")
    client.send(id="next", method="echo", params={"text": "好\ud800"})
    assert client.receive() == {"jsonrpc": "2.0", "id": "next", "result": {"text": "好?"}}


def test_other_requests_are_served_while_one_awaits_the_client(client):
    client.send(id=1, method="ask", params={"seconds": 60})
    question = client.receive()
    client.send(id=2, method="echo")
    assert client.receive()["id"] == 2
    client.send(id=question["id"], result="yes")
    assert client.receive()["result"] == {"answer": "yes"}


def test_a_question_without_an_answer_is_cancelled(client):
    client.send(id=1, method="ask", params={"seconds": 0.01})
    question = client.receive()
    assert client.receive()["params"] == {"requestId": question["id"]}
    assert client.receive()["result"] == {"answer": None}


def test_a_cancelled_request_gets_no_response(client):
    client.send(id=1, method="ask", params={"seconds": 60})
    client.receive()
    client.send(method="notifications/cancelled", params={"requestId": 1})
    assert client.receive()["method"] == "notifications/cancelled"
    client.send(id=2, method="echo")
    assert client.receive()["id"] == 2
