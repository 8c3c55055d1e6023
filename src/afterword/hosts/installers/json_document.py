"""Edits JSON with comments and trailing commas by splicing its text, so all else stays as it is.

The standard parser does the reading, on a copy in which those two are blanked out with spaces.
"""

import json
import re
from typing import Any, NamedTuple

from afterword.hosts.installers.document import Document, Keys

_STRING = r'("[^"\\]*(?:\\.[^"\\]*)*")'
_COMMENT = re.compile(_STRING + r"|//[^\r\n]*|/\*[\s\S]*?\*/")
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*[\]}])")
_BETWEEN = re.compile(r"[\s,:]*")
_INDENT = re.compile(r"[ \t]*")
_WHOLE_FILE = "/"


class _Member(NamedTuple):
    key: str | int
    start: int
    value: int
    end: int


class JsonDocument(Document):
    def put(self, keys: Keys, value: Any) -> None:
        current = self.get(keys)
        if current == value:
            return
        if isinstance(current, dict) and isinstance(value, dict):
            # Key by key, to keep the comments between them.
            for key in value:
                self.put((*keys, key), value[key])
            for key in current.keys() - value.keys():
                self._cut((*keys, key))
            return
        is_blank = not self.text.strip()
        if is_blank:
            if self.exists:
                self.hollows[_WHOLE_FILE] = self.text
            self._change("{}\n")
        holder = self._root()
        for depth, key in enumerate(keys):
            found = self._child(holder, key)
            if found is None:
                for inner in reversed(keys[depth + 1 :]):
                    value = [value] if isinstance(inner, int) else {inner: value}
                if not is_blank and not self._inside(holder).strip():
                    self.hollows[_name(keys[:depth])] = self.text[holder.value : holder.end]
                self._append(holder, key, value)
                return
            holder = found
        text = self._render(value, self._indent_at(holder.start) if self._is_tall() else None)
        self._splice(holder.value, holder.end, text)

    def remove(self, keys: Keys) -> None:
        self._cut(keys)
        parent = keys[:-1]
        holder = self._find(parent)
        if self._inside(holder).strip():
            return
        hollow = self.hollows.get(_name(parent))
        if hollow is not None:
            self._splice(holder.value, holder.end, hollow)
        elif parent:
            self.remove(parent)
        elif self.text == self._uncommented:
            self._change(self.hollows.get(_WHOLE_FILE, "{}\n"))
            self.exists = _WHOLE_FILE in self.hollows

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

    def _append(self, holder: _Member, key: str | int, value: Any) -> None:
        members = self._members(holder)
        inside = self._inside(holder)
        # After any comment that follows the last member, since it belongs to that one.
        at = holder.value + 1 + len(inside.rstrip())
        label = f"{json.dumps(key)}: " if isinstance(key, str) else ""
        outer = self._indent_at(holder.value)
        if "\n" in inside or (not inside.strip() and self._is_tall()):
            indent = outer + self._step()
            if members and "\n" in self.text[holder.value : members[-1].start]:
                indent = self._indent_at(members[-1].start)
            text = f"\n{indent}{label}{self._render(value, indent)}"
            text += "" if "\n" in inside or inside.strip() else f"\n{outer}"
        else:
            text = f"{' ' * bool(inside.strip())}{label}{self._render(value, None)}"
        if not members:
            self._splice(at, at, text)
        elif self._comma_after(members[-1]) is not None:
            self._splice(at, at, f"{text},")
        else:
            self._splice(members[-1].end, at, f",{self.text[members[-1].end : at]}{text}")

    def _cut(self, keys: Keys) -> None:
        members = self._members(self._find(keys[:-1]))
        member = self._find(keys)
        text, comma = self.text, self._comma_after(member)
        if comma is None and len(members) > 1:
            comma = self._comma_after(members[-2])
        if comma is not None:
            # Marked and not yet removed, so that the positions still hold.
            text = f"{text[:comma]}\0{text[comma + 1 :]}"
        before, after = text[: member.start], text[member.end :]
        kept = before.rstrip()
        line_goes_on = after.partition("\n")[0].strip("\0 \t\r")
        if line_goes_on and _ends_in_line_comment(kept):
            # Closing up would pull the rest of this line into the comment above.
            kept = before
        self._change((kept + after).replace("\0", ""))

    def _root(self) -> _Member:
        start = self._plain.index("{")
        return _Member("", start, start, self._plain.rindex("}") + 1)

    def _find(self, keys: Keys) -> _Member:
        member = self._root()
        for key in keys:
            found = self._child(member, key)
            if found is None:
                raise self.misshapen(keys)
            member = found
        return member

    def _child(self, holder: _Member, key: str | int) -> _Member | None:
        found = [member for member in self._members(holder) if member.key == key]
        if len(found) > 1:
            raise self.refusal(f"has the key `{key}` twice")
        return found[0] if found else None

    def _members(self, holder: _Member) -> list[_Member]:
        plain, decode = self._plain, json.JSONDecoder().raw_decode
        members: list[_Member] = []
        end = holder.value + 1
        while (start := _past(_BETWEEN, plain, end)) < holder.end - 1:
            key: str | int = len(members)
            value = start
            if plain[holder.value] == "{":
                key, value = decode(plain, start)
                value = _past(_BETWEEN, plain, value)
            _, end = decode(plain, value)
            members.append(_Member(key, start, value, end))
        return members

    def _comma_after(self, member: _Member) -> int | None:
        at = _past(re.compile(r"\s*"), self._uncommented, member.end)
        return at if self._uncommented[at] == "," else None

    def _inside(self, holder: _Member) -> str:
        return self.text[holder.value + 1 : holder.end - 1]

    def _is_tall(self) -> bool:
        """Whether members go on lines of their own."""
        return not self.value or "\n" in self._inside(self._root())

    def _step(self) -> str:
        first = re.search(r'^[ \t]+(?=")', self._plain, re.MULTILINE)
        return (first and self._indent_at(first.end())) or "  "

    def _indent_at(self, position: int) -> str:
        line = self.text.rfind("\n", 0, position) + 1
        return self.text[line : _past(_INDENT, self.text, line)]

    def _render(self, value: Any, indent: str | None) -> str:
        if indent is None:
            return json.dumps(value)
        return json.dumps(value, indent=self._step()).replace("\n", f"\n{indent}")

    def _splice(self, start: int, end: int, text: str) -> None:
        self._change(self.text[:start] + text + self.text[end:])


def _blank(match: re.Match[str]) -> str:
    return match[1] or re.sub(r"[^\n]", " ", match[0])


def _ends_in_line_comment(text: str) -> bool:
    last = (match for match in _COMMENT.finditer(text) if match.end() == len(text))
    return any(match[0].startswith("//") for match in last)


def _past(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _name(keys: Keys) -> str:
    return "/".join(map(str, keys))
