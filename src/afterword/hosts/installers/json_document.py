"""Edits JSON with comments and trailing commas by splicing its text, so all else stays as it is.

The standard parser does the reading, on a copy in which those two are blanked out with spaces.
"""

import json
import re
from typing import Any, NamedTuple

from afterword.host_specs.spec import Keys
from afterword.hosts.installers.document import Document

_STRING = r'("[^"\\]*(?:\\.[^"\\]*)*")'
_COMMENT = re.compile(_STRING + r"|//[^\r\n]*|/\*[\s\S]*?\*/")
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*[\]}])")
_SEPARATORS = re.compile(r"[\s,:]*")
_INDENT = re.compile(r"[ \t]*")
_WHOLE_FILE = "/"


class _Member(NamedTuple):
    """An object member or array item, with the offsets of its start, its value and its end."""

    key: str | int
    start: int
    value: int
    end: int


class JsonDocument(Document):
    """A JSON or JSONC settings file."""

    def put(self, keys: Keys, value: Any) -> None:
        current = self.get(keys)
        if current == value:
            return
        if isinstance(current, dict) and isinstance(value, dict):
            # Key by key, to keep the comments between them.
            for key in value:
                self.put((*keys, key), value[key])
            for key in current.keys() - value.keys():
                self._delete_member((*keys, key))
            return
        is_blank = not self.text.strip()
        if is_blank:
            if self.exists:
                self.empty_containers[_WHOLE_FILE] = self.text
            self._set_text("{}\n")
        container = self._root()
        for depth, key in enumerate(keys):
            found = self._child(container, key)
            if found is None:
                for inner in reversed(keys[depth + 1 :]):
                    value = [value] if isinstance(inner, int) else {inner: value}
                if not is_blank and not self._inside(container).strip():
                    self.empty_containers[_key_path(keys[:depth])] = self.text[
                        container.value : container.end
                    ]
                self._append(container, key, value)
                return
            container = found
        text = self._render(
            value, self._indent_at(container.start) if self._is_multiline() else None
        )
        self._splice(container.value, container.end, text)

    def remove(self, keys: Keys) -> None:
        self._delete_member(keys)
        parent = keys[:-1]
        container = self._find(parent)
        if self._inside(container).strip():
            return
        original_text = self.empty_containers.get(_key_path(parent))
        if original_text is not None:
            self._splice(container.value, container.end, original_text)
        elif parent:
            self.remove(parent)
        elif self.text == self._uncommented:
            self._set_text(self.empty_containers.get(_WHOLE_FILE, "{}\n"))
            self.exists = _WHOLE_FILE in self.empty_containers

    def _parse(self, text: str) -> dict[str, Any]:
        self._uncommented = self._plain = text
        try:
            value = json.loads(text.strip() or "{}")
        except ValueError:
            # Only now, since it is slow and Claude Code's file runs to megabytes.
            self._uncommented = _COMMENT.sub(_blank, text)
            self._plain = _TRAILING_COMMA.sub(_blank, self._uncommented)
            value = json.loads(self._plain)
        if not isinstance(value, dict):
            raise ValueError("it is not a JSON object")
        return value

    def _append(self, container: _Member, key: str | int, value: Any) -> None:
        members = self._members(container)
        inside = self._inside(container)
        # After any comment that follows the last member, since it belongs to that one.
        offset = container.value + 1 + len(inside.rstrip())
        label = f"{json.dumps(key)}: " if isinstance(key, str) else ""
        outer = self._indent_at(container.value)
        if "\n" in inside or (not inside.strip() and self._is_multiline()):
            indent = outer + self._indent_unit()
            if members and "\n" in self.text[container.value : members[-1].start]:
                indent = self._indent_at(members[-1].start)
            text = f"\n{indent}{label}{self._render(value, indent)}"
            text += "" if "\n" in inside or inside.strip() else f"\n{outer}"
        else:
            space = " " if inside.strip() else ""
            text = f"{space}{label}{self._render(value, None)}"
        if not members:
            self._splice(offset, offset, text)
        elif self._comma_after(members[-1]) is not None:
            self._splice(offset, offset, f"{text},")
        else:
            self._splice(members[-1].end, offset, f",{self.text[members[-1].end : offset]}{text}")

    def _delete_member(self, keys: Keys) -> None:
        members = self._members(self._find(keys[:-1]))
        member = self._find(keys)
        text, comma = self.text, self._comma_after(member)
        if comma is None and len(members) > 1:
            comma = self._comma_after(members[-2])
        if comma is not None:
            # Replaced by a placeholder for now, so that the offsets stay valid.
            text = f"{text[:comma]}\0{text[comma + 1 :]}"
        before, after = text[: member.start], text[member.end :]
        kept = before.rstrip()
        rest_of_line = after.partition("\n")[0].strip("\0 \t\r")
        if rest_of_line and _ends_in_line_comment(kept):
            # Stripping the line break would pull the rest of this line into the comment above.
            kept = before
        self._set_text((kept + after).replace("\0", ""))

    def _root(self) -> _Member:
        start = self._plain.index("{")
        return _Member("", start, start, self._plain.rindex("}") + 1)

    def _find(self, keys: Keys) -> _Member:
        member = self._root()
        for key in keys:
            found = self._child(member, key)
            if found is None:
                raise self.shape_error(keys)
            member = found
        return member

    def _child(self, container: _Member, key: str | int) -> _Member | None:
        found = [member for member in self._members(container) if member.key == key]
        if len(found) > 1:
            raise self.edit_error(f"has the key `{key}` twice")
        return found[0] if found else None

    def _members(self, container: _Member) -> list[_Member]:
        plain, decode = self._plain, json.JSONDecoder().raw_decode
        members: list[_Member] = []
        end = container.value + 1
        while (start := _skip(_SEPARATORS, plain, end)) < container.end - 1:
            key: str | int = len(members)
            value = start
            if plain[container.value] == "{":
                key, value = decode(plain, start)
                value = _skip(_SEPARATORS, plain, value)
            _, end = decode(plain, value)
            members.append(_Member(key, start, value, end))
        return members

    def _comma_after(self, member: _Member) -> int | None:
        offset = _skip(re.compile(r"\s*"), self._uncommented, member.end)
        return offset if self._uncommented[offset] == "," else None

    def _inside(self, container: _Member) -> str:
        return self.text[container.value + 1 : container.end - 1]

    def _is_multiline(self) -> bool:
        """Whether members go on lines of their own."""
        return not self.value or "\n" in self._inside(self._root())

    def _indent_unit(self) -> str:
        first = re.search(r'^[ \t]+(?=")', self._plain, re.MULTILINE)
        return (first and self._indent_at(first.end())) or "  "

    def _indent_at(self, position: int) -> str:
        line = self.text.rfind("\n", 0, position) + 1
        return self.text[line : _skip(_INDENT, self.text, line)]

    def _render(self, value: Any, indent: str | None) -> str:
        if indent is None:
            return json.dumps(value)
        return json.dumps(value, indent=self._indent_unit()).replace("\n", f"\n{indent}")

    def _splice(self, start: int, end: int, text: str) -> None:
        self._set_text(self.text[:start] + text + self.text[end:])


def _blank(match: re.Match[str]) -> str:
    return match[1] or re.sub(r"[^\n]", " ", match[0])


def _ends_in_line_comment(text: str) -> bool:
    last = (match for match in _COMMENT.finditer(text) if match.end() == len(text))
    return any(match[0].startswith("//") for match in last)


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _key_path(keys: Keys) -> str:
    return "/".join(map(str, keys))
