"""A project that has something for each recall trigger to find."""

from support.library import configure

RULE = "Never run `make release` from a laptop."
PIN = "The customer is the harbour authority."
HAND_OFF = "Write the export to spreadsheets"
INSTRUCTION = "From now on, always write commit messages in the imperative mood."
PORT, ASKS_PORT = "Staging listens on port 8443", "Which port does staging listen on?"
LIMITER = "The quokka limiter drops bursts above forty requests"
SUSPECTS_LIMITER = "I suspect that the quokka limiter drops the bursts."
CHARGED_TWICE = "Retrying inside pay.py charged customers twice."
ERROR = "error: snapshot banner_layout differs because the terminal width is unknown"
FIX = "COLUMNS=100 make test"
UNRELATED = "Make the heading bold"
"""A prompt that reaches none of these."""

_MAKEFILE = f"""\
test check:
\t@seq 20000; echo '{ERROR}' >&2; false
release:
\t@echo released
"""


def plant(past, author=None):
    """Fill `past`'s project. `author` is the library as whoever writes the plain memories."""
    library = past.library
    (past.project / "Makefile").write_text(_MAKEFILE, encoding="utf-8")
    (past.project / "pay.py").write_text("tries = 1\n", encoding="utf-8")
    library.remember(RULE, kind="rule")
    library.remember(PIN, pinned=True)
    for text, kind in ((PORT, "fact"), (LIMITER, "fact"), (CHARGED_TWICE, "failure")):
        (author or library).remember(text, kind=kind)
    log = past.log(days=1)
    log.turn(INSTRUCTION, "Understood.")
    log.user("Run the suite")
    log.run("make test", ERROR)
    log.run(FIX)
    log.reply(f"It passes.\n\nNext steps:\n- {HAND_OFF}")
    past.read(log)
    # The brief would bring the newest failure by itself.
    configure(library, brief_bytes=0)
