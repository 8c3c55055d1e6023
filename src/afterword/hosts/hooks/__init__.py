"""Answers the hooks of the hosts that have them."""
