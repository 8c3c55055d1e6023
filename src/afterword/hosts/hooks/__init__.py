"""Handles the hooks of Claude Code and Codex."""
