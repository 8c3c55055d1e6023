"""The docs and the demo say what the product does."""

import inspect
import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DOCS = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [*ROOT.glob("*.md"), *DOCS]
GENERATED = {"commands.md", "settings.md"}


def read(page):
    return page.read_text(encoding="utf-8")


def outline(readme):
    """What a translation has to keep."""
    blocks = re.findall(r"```\w+\n(.*?)```", readme, re.DOTALL)
    prose = re.sub(r"```.*?```", "", readme, flags=re.DOTALL)
    return {
        "blocks": [re.sub(r" +# .*", "", block) for block in blocks],
        "code": sorted(re.findall(r"`([^`]+)`", prose)),
        "links": sorted(re.findall(r"\]\((?!README)([^)]+)", prose)),
        "figures": sorted(re.findall(r"\d+(?:[.,]\d+)*", prose)),
        "headings": re.findall(r"^#+", prose, re.MULTILINE),
    }


def test_the_reference_is_current():
    pages = runpy.run_path(str(ROOT / "scripts" / "reference.py"))["pages"]()
    for path, text in pages.items():
        assert path.read_text(encoding="utf-8") == text, "Run `make docs`."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_to_sections_lead_to_a_heading(page):
    for file, section in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", read(page)):
        headings = re.findall(r"^#+ (.+)", read(page.parent / file if file else page), re.MULTILINE)
        names = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
        assert section in names, file


def test_the_readmes_stay_in_step():
    english, chinese = read(ROOT / "README.md"), read(ROOT / "README.zh.md")
    assert "](README.zh.md)" in english and "](README.md)" in chinese
    assert outline(chinese) == outline(english)


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page for page in DOCS if f"]({page.relative_to(ROOT).as_posix()})" not in readme] == []


def test_the_manual_stays_short():
    manual = [page for page in ROOT.glob("docs/*.md") if page.name not in GENERATED]
    assert 0 < len(manual) <= 20
    assert sum(len(read(page).split()) for page in manual) <= 24_000


def test_the_python_example_runs(project, monkeypatch, capsys):
    page = (ROOT / "docs" / "python.md").read_text(encoding="utf-8")
    monkeypatch.chdir(project)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    assert capsys.readouterr().out.count("Staging listens on port 8443") == 2


def test_the_python_page_gives_signatures_that_can_be_called(library):
    signatures = re.findall(r"`(\w+)(\([^`]*\))`", read(ROOT / "docs" / "python.md"))
    assert signatures
    for name, parameters in signatures:
        documented = inspect.signature(eval(f"lambda {parameters[1:-1]}: None")).parameters
        actual = inspect.signature(getattr(library, name)).parameters
        assert {key: each.kind for key, each in documented.items()} == {
            key: actual[key].kind for key in documented
        }, name


def test_the_demo_injects_what_is_needed_and_leaves_nothing_behind(home, capsys):
    runpy.run_path(str(ROOT / "examples" / "demo.py"), run_name="__main__")
    _, port, migration, node, cache, quicksort, thanks = capsys.readouterr().out.split("\n> ")
    assert "8443" in port
    assert "down step" in migration
    assert "Node 22" in node and "Node 18" not in node
    assert "CDN" in cache
    assert "nothing is injected" in quicksort and "nothing is injected" in thanks
    assert list(home.iterdir()) == []


def test_the_architecture_page_names_every_package_and_only_files_that_exist():
    source = ROOT / "src" / "afterword"
    page = read(ROOT / "docs" / "contributing" / "architecture.md")
    paths = set(re.findall(r"`([\w/]+(?:\.py|/))`", page))
    assert {f"{each.parent.name}/" for each in source.glob("*/__init__.py")} <= paths
    assert [x for x in paths if not (source / x).exists() and not (ROOT / x).exists()] == []
