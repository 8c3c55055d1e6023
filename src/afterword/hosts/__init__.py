"""Adapters that translate between a host and the agent layer."""
