"""Replays stories and real sessions through the installed hooks, as a host would run them."""
