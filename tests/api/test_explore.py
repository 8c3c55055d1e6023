"""Finding a session by its title, words or day, and an entity by a part of its name."""

import pytest
from support.cli import run
from support.library import import_rows

from afterword.errors import InvalidInput
from afterword.records import local_day
from afterword.text.entities import entities

LIMITER = "Fix the quokka limiter in the gateway"


def test_a_session_is_found_by_title_words_and_day(past, monkeypatch):
    past.session(("hi", "Hello."), (LIMITER, "It drops bursts."), ("ok", "Done."), days=9)
    past.session(("Implement the following plan:\n\n# Round the invoices\n\nUse quokka.", "Yes."))
    explore = past.library.explore

    newer, older = explore.timeline().items
    assert [newer.title, older.title] == ["Round the invoices", LIMITER]
    day = local_day(older.session.started)
    assert explore.timeline(until=day).items == [older]
    assert {x.title for x in explore.search("quokka")} == {newer.title, LIMITER}
    assert [x.message.text for x in explore.search("quokka", day)] == [LIMITER]
    with pytest.raises(InvalidInput):
        explore.timeline(until="the other day")
    monkeypatch.chdir(past.project)
    assert "Round the invoices" in run("sessions").out

    past.library.history.forget(older.session.id)
    assert explore.search("limiter") == []
    assert "limiter" not in run("sessions").out


def test_a_component_is_an_entity_and_a_weekday_is_none():
    assert entities("On Mondays the search-indexer is rebuilt") == ["search-indexer"]


def test_an_entity_is_found_by_a_part_of_its_name_with_all_its_records(library):
    import_rows(library, *({"text": f"Rule {n} is in src/billing/ledger.py"} for n in range(39)))
    import_rows(library, {"text": "cart-service calls cart-api"}, {"text": "cart-api is slow"})
    import_rows(library, {"text": "It is `cart`"})
    graph = library.explore.graph

    pages = [graph("ledger.py", number) for number in (1, 2)]
    assert pages[0].centre == "src/billing/ledger.py"
    assert len({hit.id for page in pages for hit in page.records.items}) == 39
    assert [graph("cart").centre, *(x.name for x in graph("cart").similar)] == [
        "cart",
        "cart-api",
        "cart-service",
    ]
    assert graph("zebra").drawn.entities == ()
