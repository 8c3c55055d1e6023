"""Maintains a marked block of rules in a host's instruction file, such as AGENTS.md."""

from afterword.hosts.instructions.block import BlockState
from afterword.hosts.instructions.edit import apply, state
from afterword.hosts.instructions.targets import TARGETS, Target, find_target

__all__ = ["TARGETS", "BlockState", "Target", "apply", "find_target", "state"]
