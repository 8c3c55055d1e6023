"""Runs the real Harness's web profile, and calls it as a browser would."""

import json
import os
import re
import subprocess
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

from support.harness import TIMEOUT_SECONDS, wait_until
from support.harness_runtimes import CURRENT

# The Python-packaged Harness keeps one package where its workspace controller cannot find it, and
# without that row the web UI does not start. This points the import at the Harness's own copy. It
# is the row's `disabled` because that is evaluated before the import; a plugin would come too late.
IMPORT_FIX = """\
- id: workspace-controller
  disabled: !!js >-
    (globalThis.mended ??= process.getBuiltinModule('node:module').registerHooks({
      resolve: (name, context, next) => next(name,
        name !== '@deepseek-ai/dsh-host-directory-picker' ? context : { ...context, parentURL:
          `file:///snapshot/node/node_modules/@deepseek-ai/dsh/node_modules/${name}-browse/lib/` })
    })) && false
"""


class Web:
    """An HTTP client that is logged in to the web profile."""

    def __init__(self, link, pid):
        self.link, self.pid, self.host = link, pid, urlsplit(link).netloc
        with self.open(f"/?{urlsplit(link).query}", headers={"Cookie": ""}) as response:
            self.cookie = response.getheader("Set-Cookie").partition(";")[0]

    @contextmanager
    def open(self, path, body=None, headers=None):
        sent = {"Cookie": getattr(self, "cookie", ""), "Content-Type": "application/json"}
        with closing(HTTPConnection(self.host, timeout=TIMEOUT_SECONDS)) as connection:
            connection.request("POST" if body else "GET", path, body, sent | (headers or {}))
            with connection.getresponse() as response:
                yield response

    def route(self, name, given=None, *, headers=None, **query):
        """Opens one of Afterword's routes. With `given` it is a POST."""
        body = given if given is None or isinstance(given, str) else json.dumps(given)
        return self.open(f"/api/afterword/{name}?{urlencode(query)}", body, headers)

    def call(self, name, given=None, **options):
        """The status, and the body: parsed, if it is JSON."""
        with self.route(name, given, **options) as response:
            body, kind = response.read(), response.getheader("Content-Type", "")
            return response.status, json.loads(body) if kind == "application/json" else body


@contextmanager
def serving(harness):
    output, patch = harness.folder / "web.log", harness.folder / "web.yml"
    # Nothing can be made below a file, so the UI opens no workspace in the real Documents folder.
    config = f"  config: {json.dumps({'documentsDirectory': str(output)})}\n"
    patch.write_text(IMPORT_FIX + config if harness.version == CURRENT else "[]", encoding="utf-8")
    with (
        output.open("wb") as log,
        subprocess.Popen(
            harness.web_command("--patch", str(patch)),
            cwd=harness.cwd,
            env={**os.environ, **harness.env},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        ) as process,
    ):

        def link():
            logged = output.read_text(encoding="utf-8")
            assert process.poll() is None, logged
            return re.search(r"(http://127\S+)\n", logged)

        try:
            yield Web(wait_until(link, "the web profile's link")[1], process.pid)
        finally:
            process.kill()
