"""Reads the hosts' session logs. Knows nothing of the library."""

from afterword.history.logs.events import Gap, Header, Item, Said, TurnStart

__all__ = ["Gap", "Header", "Item", "Said", "TurnStart"]
