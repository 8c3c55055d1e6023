"""The page's POST actions, each of which maps a form to a library call."""

from afterword.web.actions import memories, projects

ACTIONS = memories.ACTIONS | projects.ACTIONS
