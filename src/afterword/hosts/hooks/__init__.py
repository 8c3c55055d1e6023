"""Answers the hooks of the hosts that have them."""

HOOK_TOOL = "hook"
"""The MCP server's tool for hooks. It is not listed, so a host does not let its model call it."""
