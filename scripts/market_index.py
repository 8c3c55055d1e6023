"""Prints the Harness market index, format 1, of this repository's release tags.

A release is a tag vX.Y.Z, so no prerelease is listed. To withdraw one, add the tag withdrawn/vX.Y.Z
and build the index again. Only the standard library and Git are needed.
"""

import argparse
import base64
import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

BUNDLE = "src/afterword/hosts/dsh/bundle"
LANGUAGES = ("en", "zh")
GIT_SECONDS = 60

_NUMBER = r"(?:0|[1-9][0-9]*)"
RELEASE = re.compile(rf"v{_NUMBER}\.{_NUMBER}\.{_NUMBER}")
# What the Harness takes as canonical: no credentials, port, query, fragment or dot segment.
REPOSITORY = re.compile(r"https://[a-z0-9.-]+(?:/(?!\.\.?(?:/|$))[A-Za-z0-9._~-]+){2,}")

Json = dict[str, Any]


class Fault(Exception):
    """A failure that is reported to the user without a traceback."""


def index(checkout: Path, url: str, *, npm: bool = False) -> Json:
    url = url.rstrip("/")
    if not REPOSITORY.fullmatch(url):
        raise Fault("Give the repository as https://HOST/OWNER/NAME, with a host in lower case.")
    tags = _releases(checkout)
    plugins = []
    if tags:
        versions = [_version(checkout, tag, time, url, npm) for tag, time in tags.items()]
        plugins.append({**_listing(checkout, next(iter(tags)), url), "versions": versions})
    return {"format": 1, "title": "Afterword", "plugins": plugins}


def _releases(checkout: Path) -> dict[str, int]:
    """Return when each release was tagged, the highest version first."""
    form = "--format=%(refname:strip=2) %(creatordate:unix)"
    lines = _git(checkout, "for-each-ref", "--sort=-version:refname", form, "refs/tags").decode()
    tags = dict(line.split(" ") for line in lines.splitlines())
    return {
        tag: int(time)
        for tag, time in tags.items()
        if RELEASE.fullmatch(tag) and f"withdrawn/{tag}" not in tags
    }


def _version(checkout: Path, tag: str, time: int, url: str, npm: bool) -> Json:
    package = json.loads(_file(checkout, tag, "package.json"))
    if f"v{package.get('version')}" != tag:
        raise Fault(
            f"The package at {tag} has the version {package.get('version')}. "
            f"Leave it out with: git tag withdrawn/{tag} {tag}"
        )
    commit = _git(checkout, "rev-parse", f"refs/tags/{tag}^{{commit}}").decode().strip()
    pinned = {"type": "git", "url": url, "commit": commit, "path": BUNDLE}
    return {
        "version": package["version"],
        "publishTimestamp": time,
        "source": {"type": "npm"} if npm else pinned,
        "engines": {"dsh": package["engines"]["dsh"]},
    }


def _listing(checkout: Path, tag: str, url: str) -> Json:
    texts = {x: json.loads(_file(checkout, tag, f"locale/{x}.json"))["meta"] for x in LANGUAGES}
    icon = base64.b64encode(_file(checkout, tag, "icon.svg")).decode()
    return {
        "name": json.loads(_file(checkout, tag, "package.json"))["name"],
        "title": {language: meta["title"] for language, meta in texts.items()},
        "description": {language: meta["description"] for language, meta in texts.items()},
        "icon": f"data:image/svg+xml;base64,{icon}",
        "homepage": url.removesuffix(".git"),
        "repository": {"url": url, "directory": BUNDLE},
    }


def _file(checkout: Path, tag: str, name: str) -> bytes:
    return _git(checkout, "cat-file", "blob", f"refs/tags/{tag}:{BUNDLE}/{name}")


def _git(checkout: Path, *arguments: str) -> bytes:
    command = ["git", "-C", str(checkout), *arguments]
    try:
        done = subprocess.run(command, capture_output=True, timeout=GIT_SECONDS, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Fault(f"Git did not run: {error}") from error
    if done.returncode:
        raise Fault(f"Git failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="the repository's public https address")
    parser.add_argument("--npm", action="store_true", help="list npm versions, not Git commits")
    parser.add_argument("--checkout", type=Path, default=Path(__file__).resolve().parents[1])
    options = parser.parse_args()
    try:
        print(json.dumps(index(options.checkout, options.url, npm=options.npm), indent=2))
    except Fault as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
