"""Run by Alembic, inside the transaction and the lock of `database.migrate`."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
