"""A project with past sessions, and what a new session in it is given."""

from itertools import count

from support.history import ago, git, harvest, repository
from support.hooks import HookedHost
from support.logs import Transcript

from afterword.recall.embedding_backlog import EmbeddingBacklog


class Past:
    """Builds a project's past sessions and commits, and queries what is recalled from them."""

    def __init__(self, library, home, project):
        self.library, self.home, self.project = library, home, repository(project)
        self._numbers = count()
        self.switch("main")

    def switch(self, branch):
        git(self.project, "symbolic-ref", "HEAD", f"refs/heads/{branch}")

    def log(self, days=5, branch="main", folder="", **common):
        """Return an empty transcript that began `days` ago, to fill and pass to `read`."""
        name, cwd = f"past-{next(self._numbers)}", self.project / folder
        cwd.mkdir(parents=True, exist_ok=True)
        return Transcript(cwd, name, ago(days=days), gitBranch=branch, **common)

    def read(self, *logs):
        for log in logs:
            log.write(self.home)
        harvest(self.library)
        if embedder := self.library.workspace.runtime.embedder():
            sum(EmbeddingBacklog(embedder).embed(self.library.workspace.runtime.database))

    def session(self, *turns, **options):
        """Write and harvest a session. Each turn is a prompt, or a prompt and its reply."""
        log = self.log(**options)
        for turn in turns:
            log.turn(*([turn] if isinstance(turn, str) else turn))
        self.read(log)
        return log

    def commit(self, message):
        git(self.project, "commit", "--allow-empty", "-m", message)

    def host(self):
        return HookedHost("claude-code", self.home, self.project)

    def start(self):
        return self.host().start()

    def recalled(self, prompt):
        return self.library.context(prompt).text

    def excerpts(self, kind=None):
        with self.library.workspace.read_unchecked() as txn:
            docs = txn.tables.connection.execute("SELECT doc FROM excerpts").fetchall()
            found = txn.tables.excerpts.by_docs(doc for (doc,) in docs).values()
        return [each for each in found if kind in (None, each.kind)]
