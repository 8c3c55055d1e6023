"""Authorization: what an agent may write without approval. Every revision is checked here."""

from afterword.errors import Refused
from afterword.memory.read_transaction import ReadTransaction
from afterword.records import Caller, Kind, Memory, State, Trust
from afterword.text.similarity import canonical, term_set
from afterword.text.tokenize import total_salience

MAX_QUOTE_CHARACTERS = 500


class NeedsApproval(Refused):
    """An agent asked for something that only a person may do. The message says what."""


def require_person(caller: Caller, action: str) -> None:
    """Raise Refused if the caller is an agent. `action` completes "Only a person can"."""
    if caller.is_agent:
        raise Refused(
            f"Only a person can {action}, and this is an agent's shell. "
            "Ask the person to run the command in their own terminal."
        )


def require_own_project(caller: Caller, *, is_own: bool) -> None:
    if caller.is_agent and not is_own:
        raise Refused("an agent cannot import into another project")


def authorize(txn: ReadTransaction, before: Memory | None, after: Memory) -> None:
    """Raise NeedsApproval, or Refused, unless the caller may turn `before` into `after`."""
    if not txn.caller.is_agent:
        return
    if before is not None and before.trust is Trust.CONFIRMED:
        if not (_only_releases_hold(before, after) or _is_correction(txn, before, after)):
            raise NeedsApproval("it would change a memory that the person confirmed")
    elif after.trust is Trust.CONFIRMED and (before or not quotes_person(txn, after.text)):
        raise NeedsApproval("only the person can confirm a memory")
    if after.is_active and set(after.overrides) - set(before.overrides if before else ()):
        raise NeedsApproval("it would change a memory that the person confirmed")
    if not after.is_active:
        # A retired memory can still be shown in every project, and restored as it is.
        widens = affects_every_session(after) and not (before and affects_every_session(before))
        if widens and after.trust is not Trust.PENDING:
            raise Refused("Only the person can store a retired personal memory, rule or pin.")
        return
    if before is not None and before.state is State.REJECTED:
        raise NeedsApproval("the person rejected it")
    if affects_every_session(after):
        raise NeedsApproval("a personal memory, a rule or a pin would steer every session")
    if after.trust is Trust.AGENT and txn.view.strict:
        raise NeedsApproval("strict mode is on")


def affects_every_session(memory: Memory) -> bool:
    """Whether it is personal, a rule, pinned or a skill, and so affects every session."""
    return memory.project is None or memory.kind is Kind.RULE or memory.pinned or bool(memory.skill)


def quotes_person(txn: ReadTransaction, text: str) -> bool:
    """Whether `text` is the person's whole message of this turn, which an agent may confirm."""
    message = txn.caller.said
    if message is None or txn.view.strict or len(message) > MAX_QUOTE_CHARACTERS:
        return False
    return canonical(message) == canonical(text)


def same_subject(first: str, second: str) -> bool:
    """Whether two texts share enough terms that one could correct the other.

    Numbers do not count, since a correction often changes just those. The test is lexical, so the
    result does not depend on whether the model has loaded.
    """
    ours, theirs = ({t for t in term_set(text) if not t[0].isdigit()} for text in (first, second))
    shared = total_salience(ours & theirs)
    smaller, larger = sorted((total_salience(ours), total_salience(theirs)))
    return shared >= 0.6 and shared >= smaller / 3 and (shared >= larger / 4 or shared >= 2)


def _only_releases_hold(before: Memory, after: Memory) -> bool:
    """Whether the change only makes a held memory live, with the same text and title."""
    same_words = (before.text, before.title) == (after.text, after.title)
    return before.state is State.HELD and after.state is State.LIVE and same_words


def _is_correction(txn: ReadTransaction, before: Memory, after: Memory) -> bool:
    """Whether `before` is superseded by a quote of the person from this session."""
    if after.state is not State.SUPERSEDED or after.superseded_by is None:
        return False
    quote = txn.tables.memories.get(after.superseded_by)
    return (
        quote is not None
        and quote.trust is Trust.CONFIRMED
        and quote.provenance.session == txn.caller.session
        and len(quote.text) <= MAX_QUOTE_CHARACTERS
        and not txn.view.strict
        and not affects_every_session(before)
        and same_subject(quote.text, before.text)
    )
