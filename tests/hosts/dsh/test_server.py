"""The engine as a process, over its line protocol."""

import json
import os
import subprocess
import sys

from support.harness import ENGINE

from afterword.locations import Locations

TEXT = "发布 → 完成 ✅"
WATCHING_SOCKETS = """
import os, sys
sys.addaudithook(lambda event, _: event.startswith("socket.") and os._exit(9))
from afterword.hosts.dsh.server import main
main()
"""


def request(method, cwd, **params):
    params |= {"protocol": 1, "session": {"id": "s", "cwd": str(cwd)}, "turn": 1}
    return json.dumps({"id": 1, "method": method, "params": params}, ensure_ascii=False)


def message(text, cwd):
    return request("step", cwd, messages=[{"id": text, "kind": "user", "text": text}])


def serve(*lines, command=ENGINE, **variables):
    """The replies and the log of an engine that ends by itself when its input does."""
    done = subprocess.run(
        command,
        input="\n".join([*lines, ""]).encode(),
        env=os.environ | variables,
        capture_output=True,
        timeout=90,
        check=True,
    )
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr.decode()


def test_text_survives_a_legacy_code_page(tmp_path):
    serve(message(f"记住：{TEXT}", tmp_path), PYTHONIOENCODING="cp1252", LC_ALL="C")
    (reply,), _ = serve(message("发布完成了吗", tmp_path), PYTHONIOENCODING="cp1252", LC_ALL="C")
    assert f'"{TEXT}"' in reply["result"]["notices"][0]["text"]


def test_a_first_save_without_a_model_opens_no_socket(tmp_path):
    replies, _ = serve(
        request("hello", tmp_path),
        message("remember: Lint with ruff", tmp_path),
        request("turn_end", tmp_path),
        request("tool", tmp_path, name="memory_recall", arguments={"query": "lint"}),
        command=[sys.executable, "-c", WATCHING_SOCKETS],
    )
    assert "Lint with ruff" in replies[-1]["result"]["text"]
    assert not Locations.find().models_dir.exists()


def test_bad_requests_are_survived_and_logged_only_by_category(tmp_path):
    replies, log = serve(
        "private words",
        '["private words"]',
        request("step", tmp_path, messages=["private words"]),
        request("private words", tmp_path),
        message("private words", tmp_path),
    )
    assert ["error" in reply for reply in replies] == [True, True, False]
    assert log.splitlines() == ["request: unreadable", "request: unreadable", "request: TypeError"]


def test_a_bad_setting_is_reported_by_the_first_message(tmp_path):
    hello = request("hello", tmp_path, settings={"stritc": True})
    (greeted, answered), _ = serve(hello, message("Hello", tmp_path))
    assert len(greeted["result"]["tools"]) == 6
    assert "'stritc' is not a setting" in answered["error"]


def test_a_process_that_serves_turns_never_serves_the_section(project):
    scope = {"name": "status", "scope": {"folder": str(project)}, "given": {}}
    lines = [request("section", project), request("view", project, **scope)]
    assert serve(*lines)[0][1]["result"]["value"]["project"]["name"] == "project"
    _, opened, viewed = serve(request("hello", project), *lines)[0]
    assert ("error" in opened, "error" in viewed) == (True, True)


def test_the_section_refuses_an_agents_shell(project):
    given = {"name": "strict", "value": "true"}
    act = request("act", project, name="configure", scope={"folder": str(project)}, given=given)
    replies, _ = serve(request("section", project), act, DSH_SESSION_ID="s")
    assert ["Settings section" in reply["error"] for reply in replies] == [True, True]
    assert not Locations.find().library.exists()


def test_the_section_reports_a_library_that_cannot_be_opened(library, project):
    library.remember(TEXT)
    library.close()
    Locations.find().library.write_bytes(b"")
    asked = {"scope": {"folder": str(project)}, "given": {}}
    views = [request("view", project, name=name, **asked) for name in ("status", "review")]
    _, status, review = (x["result"] for x in serve(request("section", project), *views)[0])
    assert status["value"]["fault"] == review["refusal"]


def test_settings_that_are_no_mapping_are_refused_and_the_engine_goes_on(tmp_path):
    (refused, reply), log = serve(
        request("hello", tmp_path, settings=True), message("hi", tmp_path)
    )
    assert "not a mapping" in refused["error"] and "result" in reply and log == ""


def test_a_session_id_with_half_a_surrogate_pair_is_served(tmp_path):
    line = message("记住：builds run on Node 22", tmp_path).replace('"s"', r'"\ud800"')
    (reply,), log = serve(line)
    assert "Node 22" in str(reply["result"]) and log == ""


def test_an_error_after_a_reply_does_not_end_the_engine(tmp_path):
    script = (
        "from afterword.hosts.dsh import engine, server\n"
        "engine.Engine.after_reply = lambda *_: 1 / 0\n"
        "server.main()"
    )
    replies, log = serve(*[message("hi", tmp_path)] * 2, command=[sys.executable, "-c", script])
    assert len(replies) == 2 and "ZeroDivisionError" in log
