"""The page's POST actions, each of which maps a form to a library call."""

from afterword.web.actions import history, knowledge, memories, projects

ACTIONS = knowledge.ACTIONS | history.ACTIONS | memories.ACTIONS | projects.ACTIONS
