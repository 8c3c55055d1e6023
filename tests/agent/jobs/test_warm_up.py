"""The job that prepares an engine for its first events."""

from contextlib import closing

from afterword.agent.jobs.warm_up import WarmUpJob
from afterword.locations import Locations
from afterword.runtime.resources import Runtime
from afterword.text.similarity import term_set

INSTRUCTION = "From now on, always run the linter before you commit."


def warm_up():
    with closing(Runtime(Locations.find(), mode="engine")) as runtime:
        WarmUpJob(runtime).run(has_model=True)


def test_it_creates_no_library():
    warm_up()
    assert not Locations.find().library.exists()


def test_it_analyzes_what_the_next_session_starts_with(past):
    past.session((INSTRUCTION, "Will do."))
    term_set.cache_clear()
    warm_up()
    misses = term_set.cache_info().misses
    term_set(INSTRUCTION)
    assert term_set.cache_info().misses == misses
