"""The page's views. Each loads the values for the template of the same name."""

from afterword.web.views import history, home, memories, projects, recall, review

VIEWS = home.VIEWS | review.VIEWS | memories.VIEWS | recall.VIEWS | history.VIEWS | projects.VIEWS
