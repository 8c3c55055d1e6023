"""Alembic's environment script. Runs inside the transaction and lock of `database.migrate`."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
