import pytest

from afterword.text.error_lines import error_lines
from afterword.text.shell_commands import read_paths, without_heredocs, without_inline_text


def stored(command):
    return without_inline_text(without_heredocs(command))


@pytest.mark.parametrize(
    ("command", "kept"),
    [
        ("cat > a <<'EOF'\ncontent\nEOF\nmake", "cat > a <<'EOF'\n…\nEOF\nmake"),
        ("cat <<-A > a; cat <<B\ncontent\n\tA\ncontent\nB", "cat <<-A > a; cat <<B\n…\nA\n…\nB"),
        ("cat > a <<EOF\ncontent", "cat > a <<EOF\n…"),
        ("echo 'content' > a && make", "echo … > a && make"),
        ('printf "%s" "con > tent">>a', "printf …>>a"),
        ("echo content | sudo tee a", "echo … | sudo tee a"),
        ("echo Y29udGVudA== | base64 -d > a", "echo … | base64 -d > a"),
        ("tee a <<< 'content'", "tee a <<< …"),
        ("python -c 'import a\nopen(a).write(content)' && make", "python -c 'import a…' && make"),
        ("@'\ncontent\n'@ | Set-Content a", "… | Set-Content a"),
        ("Set-Content a -Value 'content'", "Set-Content a -Value …"),
    ],
)
def test_file_contents_are_dropped(command, kept):
    assert stored(command) == kept


@pytest.mark.parametrize(
    "command",
    [
        "echo start; make > log 2>&1",
        "echo failed >&2",
        "grep 'echo a > b' *.sh",
        "echo $((1 << 2))\nmake",
        "# it's slow\nmake\n# don't wait",
    ],
)
def test_other_commands_are_kept_whole(command):
    assert stored(command) == command


@pytest.mark.parametrize(
    ("command", "output", "lines"),
    [
        (
            "pytest",
            "Traceback (most recent call last):\n  raise KeyError(x)\n\x1b[31mKeyError: 'a'\x1b[0m",
            ["KeyError: 'a'"],
        ),
        ("go vet", "# pkg\na.go:3:1: undefined: b\nexit status 1", ["a.go:3:1: undefined: b"]),
        ("serve", "starting\nport 80 is already taken\nbye", ["port 80 is already taken"]),
        ("构建", "开始\n找不到配置文件\n结束", ["找不到配置文件"]),
        ("git commit", "On branch main\nnothing to commit", ["nothing to commit"]),
        ("cat a b", "raise invalid(error)\ncat: b: No such file", ["cat: b: No such file"]),
        ("cd x && diff a b", "< an error\n> the content", []),
    ],
)
def test_error_lines_are_diagnostics_and_not_content(command, output, lines):
    assert error_lines(command, output) == lines


@pytest.mark.parametrize(
    ("command", "paths"),
    [
        ("sed -n '1,40p' src/pay.py", ["src/pay.py"]),
        ("cd app && nl -ba 'a.ts' | head -5; cat b.md ../c.toml", ["a.ts", "b.md", "../c.toml"]),
        ("cat > notes.txt <<'EOF'\ncat inner.txt\nEOF", []),
        ("python pay.py | tail -n 5", []),
    ],
)
def test_the_files_that_a_command_prints_are_found(command, paths):
    assert read_paths(command) == paths
