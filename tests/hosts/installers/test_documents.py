"""Edits to a settings file keep every other byte, and can be undone."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from afterword.errors import HostError
from afterword.hosts.installers.json_document import JsonDocument
from afterword.hosts.installers.toml_document import TomlDocument

KEYS = ("servers", "ours")
ENTRY = {"command": 'C:\\a "b"//c,]', "args": ["-m"], "env": {"HOME": "/记忆"}}

JSON_FILES = [
    "",
    "\n",
    "{}",
    "{\n}\n",
    "{ /* nothing yet */ }",
    "// above\n{}\n",
    "{\n  // nothing yet\n}",
    '{"a":1}',
    '{"servers":{ }}',
    '{\n\t"servers": {},\n\t"url": "http://x/*y*/,}"\n}',
    '{\n    "servers": {\n        "x": {"a": [1,],}, // theirs  \n    },\n}\n',
    '{\n  "servers": {\n    "x": 1 // theirs\n    // "y": 2\n  }\n} // end',
    '{\n  "servers": { /* none */ },\n  "n": 1.10e+400\n}',
    '{"a": 1 // c\r\n, "b": "\u2028é"\n}',
]
TOML_FILES = [
    "",
    "\n",
    "# only a comment",
    'model = "x"',
    'model = "x"  # mine\n\n\n',
    "[servers]\n",
    '[servers.x]\ncommand = "y"\n\n# about z\n[z]\na = [\n  1, # one\n]\n',
    '[servers.x]\na = 1\n[z]\n[servers.y]\na = """\nb"""\n',
    'servers.x.command = "y"\n',
    'servers = { x = { command = "y" } }\n',
    "servers = {}\n",
]
FILES = [(JsonDocument, text) for text in JSON_FILES] + [(TomlDocument, t) for t in TOML_FILES]


def round_trip(kind, path, original):
    path.write_bytes(original)
    hollows = {}
    document = kind(path, hollows)
    before = document.value
    document.put(KEYS, ENTRY)
    path.write_bytes(installed := document.content())
    document = kind(path, hollows)
    assert document.value == before | {"servers": before.get("servers", {}) | {"ours": ENTRY}}
    document.put(KEYS, ENTRY | {"args": [], "env": {"OTHER": "1"}})
    document.remove(KEYS)
    assert document.content() == original
    return installed


@pytest.mark.parametrize(("kind", "text"), FILES)
def test_removing_gives_back_the_original_bytes(kind, text, tmp_path):
    round_trip(kind, tmp_path / "file", text.encode())
    windows = text.replace("\r\n", "\n").replace("\n", "\r\n")
    installed = round_trip(kind, tmp_path / "file", windows.encode("utf-8-sig"))
    assert installed.startswith(b"\xef\xbb\xbf")
    assert installed.count(b"\r\n") == installed.count(b"\n") * ("\n" in text)


@settings(max_examples=150, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.data())
def test_any_layout_of_json_comes_back(tmp_path, data):
    tokens = data.draw(
        st.sampled_from(
            ['{ "a" : [ 1 , ] }', '{ "servers" : { } , }', '{ "servers" : { "x" : 1 } }']
        )
    ).split()
    filler = st.sampled_from(["", " ", "\n", "\n\t", "/* , } */", ' // "\n', "\r\n", "\n/**/"])
    text = "".join(data.draw(filler) + token for token in tokens) + data.draw(filler)
    assert b'"ours"' in round_trip(JsonDocument, tmp_path / "file", text.encode())


@pytest.mark.parametrize("indent", [None, 2, 4, "\t"])
def test_an_addition_is_indented_like_the_rest(indent, tmp_path):
    value = {"a": [1], "servers": {"x": {}}}
    installed = round_trip(JsonDocument, tmp_path / "f", json.dumps(value, indent=indent).encode())
    value["servers"]["ours"] = ENTRY
    assert installed.decode() == json.dumps(value, indent=indent)


@pytest.mark.parametrize(
    ("kind", "text", "left"),
    [
        (JsonDocument, '{"servers": {"ours": 1, "x": 2}}', '{"servers": { "x": 2}}'),
        (JsonDocument, '{"servers": {// c\n"ours": 1, "x": 2}}', '{"servers": {// c\n "x": 2}}'),
        (TomlDocument, "a = 1\n[servers.ours]\nb = 2\n# z\n[z]\n", "a = 1\n# z\n[z]\n"),
        (
            TomlDocument,
            'a = 1\n\n[servers."ours"]\nb.c = 2\n\n[z]\n\n[servers.ours.env]\nA = 1\n\n# y\n[y]\n',
            "a = 1\n\n[z]\n\n# y\n[y]\n",
        ),
    ],
)
def test_what_was_written_around_our_entry_since_is_kept(kind, text, left, tmp_path):
    (tmp_path / "file").write_bytes(text.encode())
    document = kind(tmp_path / "file", {})
    document.remove(KEYS)
    assert document.content().decode() == left


@pytest.mark.parametrize(
    ("kind", "content", "cause"),
    [
        (JsonDocument, b'{\n"a": 1\n"b": 2}', "line 3"),
        (JsonDocument, b"{} /* open", "cannot be parsed"),
        (JsonDocument, b"[]", "not a JSON object"),
        (JsonDocument, b"[" * 100_000, "cannot be parsed"),
        (JsonDocument, "{}".encode("utf-16"), "not saved as UTF-8"),
        (JsonDocument, b'{"servers": []}', "`servers`"),
        (JsonDocument, b'{"servers": null}', "`servers`"),
        (JsonDocument, b'{"servers": {}, "servers": {}}', "twice"),
        (TomlDocument, b"a = 1\nb = \n", "line 2"),
        (TomlDocument, b"[[servers]]\n", "`servers`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_edited_is_refused_with_the_cause(kind, content, cause, tmp_path):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(HostError, match=cause):
        kind(tmp_path / "file", {}).put(KEYS, ENTRY)
