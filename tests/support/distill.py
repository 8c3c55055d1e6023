"""A scripted note-taker, called directly or as an address on loopback."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from afterword.distill.notes import next_task

NOTHING = '{"notes": [], "triggers": {}}'


def note(text, quote, kind="fact", **fields):
    return {"kind": kind, "text": text, "quote": quote, "triggers": [], **fields}


def answer(*notes, hand_off=""):
    return json.dumps({"notes": notes, "hand_off": hand_off}, ensure_ascii=False)


def pending(library):
    with library.workspace.runtime.database.read() as tables:
        return tables.distilled.pending()


def task_for(library):
    """Return the request for the newest session that is not distilled."""
    return next_task(library.workspace.runtime, pending(library)[0])


def distill(library, *notes, hand_off=""):
    """Answer that request with these notes, and return how many were stored."""
    return task_for(library).store(answer(*notes, hand_off=hand_off))


def label_in(task, text):
    """Return the name that the request gives the related memory with this text."""
    (label,) = [x for x, _, shown in json.loads(task.request.prompt)["memories"] if shown == text]
    return label


class Endpoint:
    """An OpenAI-compatible address on loopback. Each request takes one step of `script`.

    A step is an answer, a status with a body, or a function of the request that gives either.
    """

    def __init__(self):
        self.script, self.requests, self.keys = [], [], []
        endpoint = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                endpoint.requests.append(body)
                endpoint.keys.append(self.headers["authorization"])
                step = endpoint.script.pop(0) if endpoint.script else NOTHING
                step = step(body) if callable(step) else step
                if isinstance(step, str):
                    usage = {"prompt_tokens": 700, "completion_tokens": 50}
                    step = 200, {"choices": [{"message": {"content": step}}], "usage": usage}
                with suppress(ConnectionError):
                    self.send_response(step[0] if self.path == "/v1/chat/completions" else 404)
                    self.end_headers()
                    self.wfile.write(json.dumps(step[1]).encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def prompts(self):
        return [body["messages"][1]["content"] for body in self.requests]

    def close(self):
        self._server.shutdown()
        self._server.server_close()
