import inspect
from functools import cached_property

import pytest
from support.library import as_agent

from afterword.api.access import Facade, open_to_agents, person_only
from afterword.errors import Refused


class Example(Facade):
    def undeclared(self, text: str, *, times: int = 1) -> str:
        """Repeat a text."""
        return text * times

    @property
    def undeclared_property(self):
        return "value"

    @person_only("water the plants")
    def named(self):
        return "watered"

    @open_to_agents
    def opened(self):
        return "anyone"


def test_an_undeclared_method_or_property_is_closed(library):
    person, agent = Example(library.workspace), Example(as_agent(library).workspace)

    assert (person.undeclared("a", times=2), person.undeclared_property) == ("aa", "value")
    with pytest.raises(Refused, match="Only a person can do this, and this is an agent's shell"):
        agent.undeclared("a")
    with pytest.raises(Refused, match="Only a person can do this"):
        _ = agent.undeclared_property


def test_a_declaration_opens_a_method_or_words_its_refusal(library):
    agent = Example(as_agent(library).workspace)

    assert agent.opened() == "anyone"
    with pytest.raises(Refused, match="Only a person can water the plants, and"):
        agent.named()


def test_an_override_of_an_open_method_is_closed(library):
    class Child(Example):
        def opened(self):
            return "more"

    with pytest.raises(Refused):
        Child(as_agent(library).workspace).opened()


@pytest.mark.parametrize("kind", [staticmethod, classmethod, cached_property])
def test_a_member_that_cannot_be_checked_is_an_error(kind):
    with pytest.raises(TypeError, match=r"Bad\.member must be a method"):
        type("Bad", (Facade,), {"member": kind(lambda *_: None)})


def test_a_closed_method_keeps_its_signature_and_docstring():
    signature = "(self, text: str, *, times: int = 1) -> str"

    assert str(inspect.signature(Example.undeclared)) == signature
    assert Example.undeclared.__doc__ == "Repeat a text."
