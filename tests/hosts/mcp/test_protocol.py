"""The protocol on the wire: against the SDK's schemas, and with requests that go wrong."""

import asyncio
import json
import subprocess
import sys

import pytest
from mcp_types import methods
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS
from support.library import texts
from support.mcp_client import wire

from afterword.hosts.mcp.jsonrpc import RpcError
from afterword.hosts.mcp.protocol import HANDSHAKE_VERSIONS, STATELESS_VERSIONS, Protocol

INFO = {"name": "test", "version": "1"}
RULE = {"name": "memory_remember", "arguments": {"text": "Never push on Fridays", "kind": "rule"}}
SEARCH = {"name": "memory_recall", "arguments": {"query": "push"}}


def envelope(version=STATELESS_VERSIONS[-1], **capabilities):
    fields = {"protocolVersion": version, "clientInfo": INFO, "clientCapabilities": capabilities}
    return {"_meta": {f"io.modelcontextprotocol/{key}": x for key, x in fields.items()}}


def receive(server):
    return json.loads(server.process.stdout.readline())


def test_every_version_of_the_sdk_is_served_as_its_schema_demands(project):
    assert (HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS) == (
        HANDSHAKE_VERSIONS,
        STATELESS_VERSIONS,
    )

    def valid(version, method, **params):
        result = server.request(method, **params)
        assert methods.serialize_server_result(method, version, result) == result
        return result

    with wire(project) as server:
        for asked in (*HANDSHAKE_VERSIONS, "2099-01-01"):
            version = min(asked, HANDSHAKE_VERSIONS[-1])
            hello = {"protocolVersion": asked, "capabilities": {}, "clientInfo": INFO}
            assert valid(version, "initialize", **hello)["protocolVersion"] == version
            assert valid(version, "ping") == {}
            assert valid(version, "tools/list")["tools"]
            assert not valid(version, "tools/call", **SEARCH)["isError"]
        for version in STATELESS_VERSIONS:
            plain, asking = envelope(version), envelope(version, elicitation={})
            assert version in valid(version, "server/discover", **plain)["supportedVersions"]
            assert valid(version, "tools/list", **plain)["tools"]
            assert valid(version, "tools/call", **SEARCH, **plain)["resultType"] == "complete"
            assert valid(version, "tools/call", **RULE, **asking)["resultType"] == "input_required"
            lapsed = valid(version, "tools/call", **RULE, **asking, requestState="unknown")
            assert lapsed["isError"]


def test_a_bad_request_gets_an_error_and_the_server_goes_on(project):
    def line(method, params, id=7):
        return json.dumps({"id": id, "method": method, "params": params}).encode()

    cases = [
        (b"{not json", None, -32700),
        (b"\xff\xfe", None, -32700),
        (b"[" * 100_000, None, -32700),
        (line("ping", {}, id=[7]), None, -32600),
        (line(5, {}), 7, -32600),
        (line("ping", [1]), 7, -32600),
        (line("resources/list", {}, id="seven"), "seven", -32601),
        (line("tools/call", {}), 7, -32602),
        (line("tools/call", {"name": 5}), 7, -32602),
        (line("tools/call", {"name": "memory_recall", "arguments": "push"}), 7, -32602),
        (line("tools/list", envelope("2099-01-01")), 7, -32022),
    ]
    with wire(project) as server:
        for request, request_id, code in cases:
            # Neither a blank line, a stray response nor an unknown notification is answered.
            server.process.stdin.write(b'\n{"id": 9, "result": {}}\n{"method": "other"}\n')
            server.process.stdin.write(request + b"\n")
            server.process.stdin.flush()
            answer = receive(server)
            assert (answer["id"], answer["error"]["code"]) == (request_id, code)
        server.process.stdin.write(line("\ud800", {}) + b"\n")
        server.process.stdin.flush()
        assert receive(server)["error"]["data"] == "?"
        assert server.call("memory_recall", query="push")["structuredContent"]["hits"] == []
    assert server.process.returncode == 0


def test_a_cancelled_call_withdraws_its_question_and_confirms_nothing(project, library):
    capabilities = {"elicitation": {}, "roots": {}}
    with wire(project) as server:
        server.request("initialize", capabilities=capabilities, clientInfo=INFO)
        server.send(id="call", method="tools/call", params=RULE)
        server.send(id=receive(server)["id"], error={"code": -32601, "message": "No roots"})
        question = receive(server)
        methods.parse_server_request(question["method"], HANDSHAKE_VERSIONS[-1], question["params"])
        assert server.request("ping") == {}
        server.send(method="notifications/cancelled", params={"requestId": "call"})
        assert receive(server)["params"] == {"requestId": question["id"]}
        server.send(id=question["id"], result={"action": "accept", "content": {"confirm": True}})
        assert server.request("ping") == {}
    assert texts(library.pending()) == [RULE["arguments"]["text"]]


def test_tools_need_a_handshake():
    protocol = Protocol(None, [], print, print)
    with pytest.raises(RpcError, match="initialize"):
        asyncio.run(protocol.handle("tools/list", {}))


def test_a_print_a_crash_and_a_silent_client_do_not_break_the_stream():
    code = """if True:
        import asyncio
        from afterword.hosts.mcp.jsonrpc import Peer

        async def handle(method, params):
            print("noise", flush=True)
            return {"answer": await peer.request({"method": "ping"}, params["seconds"])}

        asyncio.run((peer := Peer(handle)).run())"""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", code], encoding="utf-8", **pipes) as process:
        for params in ({}, {"seconds": 0.01}):
            request = {"id": 1, "method": "any", "params": params}
            print(json.dumps(request), file=process.stdin, flush=True)
        crash, _, withdrawal, late = (json.loads(process.stdout.readline()) for _ in range(4))
        assert "noise" in process.communicate(timeout=30)[1]
    assert "Internal error (KeyError)" in crash["error"]["message"]
    assert (withdrawal["method"], late["result"]) == ("notifications/cancelled", {"answer": None})
