"""A local fake of the Feishu and Lark message API."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

APP_ID, APP_SECRET, CHAT = "cli_test", "plain words", "oc_team"


class Lark(ThreadingHTTPServer):
    """The fake server.

    `script` lists the outcomes of the next sends: (status, code, headers), "drop", or a function.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.uuids, self.tokens, self.delivered = [], [], [], {}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def texts(self):
        return list(self.delivered.values())


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        lark = self.server
        assert self.headers["Content-Type"] == "application/json; charset=utf-8"
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/open-apis/auth/v3/tenant_access_token/internal":
            if body != {"app_id": APP_ID, "app_secret": APP_SECRET}:
                return self._answer(200, 10014, msg=f"bad secret {body['app_secret']}")
            lark.tokens.append(token := f"t-{len(lark.tokens)}")
            return self._answer(200, 0, tenant_access_token=token, expire=7200)
        assert self.path == "/open-apis/im/v1/messages?receive_id_type=chat_id"
        assert self.headers["Authorization"].removeprefix("Bearer ") in lark.tokens
        assert (body["msg_type"], len(body["uuid"]) <= 50) == ("text", True)
        lark.uuids.append(body["uuid"])
        step = lark.script.pop(0) if lark.script else None
        if isinstance(step, tuple) or body["receive_id"] != CHAT:
            return self._answer(*step or (400, 230034))
        lark.delivered.setdefault(body["uuid"], json.loads(body["content"])["text"])
        if callable(step):
            step = step()
        return None if step == "drop" else self._answer(200, 0, data={"message_id": "om_1"})

    def _answer(self, status, code, headers=None, **fields):
        content = json.dumps({"code": code, "msg": "", **fields}).encode()
        self.send_response(status)
        for name, value in {"X-Tt-Logid": "log1", **(headers or {})}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
