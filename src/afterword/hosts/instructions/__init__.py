"""Keeps one marked block of rules in a host's own instruction file."""

from afterword.hosts.instructions.block import State
from afterword.hosts.instructions.edit import apply, state
from afterword.hosts.instructions.targets import TARGETS, Target, find_target

__all__ = ["TARGETS", "State", "Target", "apply", "find_target", "state"]
