"""The API refuses an agent, except where it is declared open."""

import inspect
import pkgutil
from functools import cached_property
from importlib import import_module

import pytest
from support.library import as_agent

from afterword import Library, api
from afterword.api.access import Facade, open_to_agents, person_only
from afterword.api.connection import Connection
from afterword.errors import Refused

# Everything that an agent may call. Before you add to it, check that the method shows nothing of
# another project, and changes nothing that only the person may change.
OPEN = {
    "Library": """
        as_shown awaiting_verdict brief caller close context context_at describe doctor effect_of
        prohibitions_of
        forget forget_all
        graph history hold import_file last_change live_message locations memories model
        model_failures newest_memories notify place projects recall related_memories
        release_holds remember
        remember_from request require_person restore settings show shown_with sources status
        suggest sync tidy tree truth undo undo_with_side_effects update vault workspace
    """,
    "Configuration": "listing overall",
    "Connection": "close library request use_host_settings warm_up_model",
    "History": "gaps harvest read sessions titles unread_logs",
    "Model": "embed_backlog install status",
    "Notifier": "flush receipts retry_due send send_digest",
    "Sync": "run",
    "Tidy": "budget check_assets fold merge",
    "Truth": "drifts log revert",
    "Vault": "check refs set",
}
NOT_FACADES = {"Library.caller", "Library.locations", "Library.workspace"}


def public_members(kind):
    return {name: x for name, x in inspect.getmembers_static(kind) if not name.startswith("_")}


def facades(facade):
    """The class of `facade`, and of every facade that its properties lead to."""
    kind = type(facade)
    assert isinstance(facade, Facade), f"{kind.__name__} does not check its caller"
    yield kind
    for name, member in public_members(kind).items():
        if isinstance(member, property) and f"{kind.__name__}.{name}" not in NOT_FACADES:
            yield from facades(getattr(facade, name))


@pytest.fixture
def kinds(library):
    return {*facades(library), *facades(Connection(library.workspace))}


def subclasses(kind):
    return {y for x in kind.__subclasses__() for y in (x, *subclasses(x))}


def use(facade, name, argument):
    """Read a property, or call a method with `argument` for each parameter that needs one."""
    if inspect.ismethod(member := getattr(facade, name)):
        parameters = inspect.signature(member).parameters.values()
        named = [x for x in parameters if x.kind not in (x.VAR_POSITIONAL, x.VAR_KEYWORD)]
        member(**{x.name: argument for x in named if x.default is x.empty})


def contents(*folders):
    return {x: x.read_bytes() for folder in folders for x in folder.rglob("*") if x.is_file()}


def test_the_list_of_open_methods_is_complete(kinds):
    declared = {
        f"{kind.__name__}.{name}"
        for kind in kinds
        for name, member in public_members(kind).items()
        if getattr(getattr(member, "fget", member), "is_open_to_agents", False)
    }

    assert declared == {f"{kind}.{name}" for kind, names in OPEN.items() for name in names.split()}


def test_every_other_method_refuses_an_agent_and_writes_nothing(
    kinds, agent, home, project, monkeypatch
):
    monkeypatch.chdir(project)
    note = agent.remember("Staging listens on port 8443.")
    before = contents(home, project)

    for kind in kinds:
        for name in public_members(kind).keys() - OPEN.get(kind.__name__, "").split():
            # Built directly, so that a method does not rely on a closed property before it.
            with pytest.raises(Refused, match=r"^Only a person can "):
                use(kind(agent.workspace), name, note.id)

    assert contents(home, project) == before


def test_the_tests_above_reach_every_facade(kinds):
    for module in pkgutil.walk_packages(api.__path__, "afterword.api."):
        import_module(module.name)

    defined = {x for x in subclasses(Facade) if x.__module__.startswith("afterword.")}

    assert defined == {*kinds, *Library.__mro__} - {Facade, object}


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
